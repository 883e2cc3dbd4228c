/// @file
/// Writing a module or a function as an ONNX model.
#pragma once

#include <weft/detail/tensor_tree.h>
#include <weft/error.h>
#include <weft/module.h>
#include <weft/state_dict.h>
#include <weft/tensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::io {

/// A dimension of an input whose size may differ from the example's.
struct DynamicDim {
  /// From `1`, or from `{1, "sequence"}`.
  DynamicDim(std::int64_t dimension, std::string size_name = "")
      : dim(dimension), name(std::move(size_name)) {}

  /// A negative one counts from the end.
  std::int64_t dim;
  /// Its name in the file. Dimensions that have the same name always have the same size.
  std::string name;
};

/// For save_onnx().
struct SaveOnnxOptions {
  /// By default "input", or "input_0", "input_1" and so on.
  std::vector<std::string> input_names = {};
  /// By default "output", or "output_0", "output_1" and so on.
  std::vector<std::string> output_names = {};
  /// For each of the first inputs, its dimensions that may change. Unnamed ones are taken to be
  /// always equal if they are equal in the examples and the body cannot take different sizes for
  /// them.
  std::vector<std::vector<DynamicDim>> dynamic_dims = {};
  /// Names for the tensors that a function uses, such as a `state_dict()`. A module's are known.
  StateDict weights = {};
  /// Written into the model's `metadata_props`.
  std::map<std::string, std::string> metadata = {};
};

}  // namespace weft::io

namespace weft::detail {

void save_flat_onnx(const std::filesystem::path& path, const TensorFunction& function,
                    const Tensors& examples, const io::SaveOnnxOptions& options);

/// Calls `function` with each of `inputs` as an argument.
template <std::size_t... Taken, typename F>
Tensors call_with_each(F& function, const Tensors& inputs) {
  constexpr std::size_t kMaxArguments = 12;
  if constexpr (requires { function(inputs[Taken]...); }) {
    if (inputs.size() == sizeof...(Taken)) return flatten(function(inputs[Taken]...));
  }
  if constexpr (sizeof...(Taken) < kMaxArguments) {
    return call_with_each<Taken..., sizeof...(Taken)>(function, inputs);
  } else {
    throw Error("the function does not take as many tensors as there are examples, " +
                std::to_string(inputs.size()));
  }
}

}  // namespace weft::detail

namespace weft::io {

/// Writes what `function` computes, with its weights, as an ONNX model of opset 20.
///
/// It is a module or any callable that takes tensors like `examples`, one by one or as a vector,
/// and returns a tensor or standard containers of them. Call `eval()` on a module first. The body
/// is traced without gradients, once or, with dynamic dimensions, at several sizes. It is run only
/// at a size where it applies other ops, to check the file against it.
/// It must not read a value that it computes, and must apply the same ops at every size. A branch
/// that none of the traced sizes takes, such as `x.size(0) == 100`, is left out with no error.
///
/// An imported model keeps its names for inputs and outputs. Weights of more than 1.5 GiB go into a
/// second file, whose name is `path` followed by ".data".
template <typename F>
void save_onnx(const std::filesystem::path& path, F&& function, const std::vector<Tensor>& examples,
               SaveOnnxOptions options = {}) {
  if constexpr (std::derived_from<std::remove_cvref_t<F>, nn::Module>) {
    options.weights.merge(function.state_dict());
  }
  if constexpr (requires { function.input_names(), function.output_names(); }) {
    if (options.input_names.empty()) options.input_names = function.input_names();
    if (options.output_names.empty()) options.output_names = function.output_names();
  }
  const auto flat = [&](const detail::Tensors& inputs) {
    if constexpr (std::invocable<F&, const detail::Tensors&>) {
      return detail::flatten(function(inputs));
    } else {
      return detail::call_with_each<>(function, inputs);
    }
  };
  detail::save_flat_onnx(path, flat, examples, options);
}

}  // namespace weft::io
#pragma GCC visibility pop
