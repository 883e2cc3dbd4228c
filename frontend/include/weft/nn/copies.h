/// @file
/// A copy of a module, and one that follows the average of its weights.
#pragma once

#include <weft/detail/kept_generator.h>
#include <weft/module.h>
#include <weft/ops.h>
#include <concepts>
#include <optional>
#include <utility>

#pragma GCC visibility push(default)
namespace weft::nn {

/// A copy of `source`, by copy_module(). C++ cannot tell how a module was made, so `arguments` are
/// those of its constructor. The random generator is left as it was.
template <std::derived_from<Module> M, typename... Arguments>
M clone(const M& source, Arguments&&... arguments) {
  const detail::KeptGenerator generator;
  M copy(std::forward<Arguments>(arguments)...);
  copy_module(copy, source);
  return copy;
}

/// For AveragedModel.
struct AverageOptions {
  /// The share of the average that each update keeps. With none, all updates count equally.
  std::optional<double> decay = std::nullopt;
  /// Whether floating-point buffers are averaged too. Otherwise they are copied.
  bool use_buffers = false;
};

/// Takes the weights of `source` into `average`, which holds the average of `count` earlier ones.
/// `count` is an int64 scalar, and goes up by one.
void update_average(const Module& average, const Module& source, const Tensor& count,
                    const AverageOptions& options);

/// A moving average of a module's weights. Keep it in float32: a half type rounds small updates
/// away.
///
///     nn::AveragedModel average(nn::clone(net), {.decay = 0.999});
///     average.update_parameters(net);  // After each step, inside jit or not.
template <std::derived_from<Module> M>
struct AveragedModel : Module {
  /// `copy` is a module of its own, with the members of the one to follow. It is frozen.
  explicit AveragedModel(M copy, const AverageOptions& how = {})
      : module(std::move(copy)), options(how) {
    module.requires_grad_(false);
  }

  /// The first call copies the weights.
  void update_parameters(const Module& source) {
    update_average(module, source, n_averaged, options);
  }
  /// Calls `module`.
  template <typename... Arguments>
  auto operator()(Arguments&&... arguments) const {
    return module(std::forward<Arguments>(arguments)...);
  }

  /// Holds the average.
  M module;
  /// The number of updates.
  Buffer n_averaged{zeros({}, {.dtype = DType::Int64})};
  /// As they were given.
  AverageOptions options;
  WEFT_MEMBERS(module, n_averaged)
};

}  // namespace weft::nn
#pragma GCC visibility pop
