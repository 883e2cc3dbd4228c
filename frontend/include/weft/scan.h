/// @file
/// A loop that is compiled once, for any number of steps.
#pragma once

#include <weft/detail/tensor_tree.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)
namespace weft {

/// For scan().
struct ScanLoopOptions {
  /// Whether the steps go from the last slice to the first. Results keep the order of the slices.
  bool reverse = false;
  /// The number of steps. It is needed only when there is no tensor to take slices of.
  std::optional<std::int64_t> length = std::nullopt;
};

namespace detail {

/// `inputs` are `carries` initial values and then the sequences. `body` gives the next carries and
/// then the values to stack, and so does this.
Tensors flat_scan(const TensorFunction& body, const Tensors& inputs, std::size_t carries,
                  const ScanLoopOptions& options);
/// Throws unless the carry that a body gave has as many tensors as the one that it took.
void check_carry_count(std::size_t given, std::size_t taken);

}  // namespace detail

/// Runs `std::tie(carry, y[t]) = body(carry, xs[t])` for each `t`, and gives a pair of the last
/// carry and the stacked `y`. All three may be trees of tensors, as for grad(), or hold none, as
/// `nullptr` does. The carry keeps its shapes and dtypes.
///
///     auto [total, partial_sums] = scan(
///         [](Tensor sum, Tensor row) { return std::pair(sum + row, sum + row); }, zeros({3}),
///         rows);
///
/// `body` is called once, also outside jit, and may use any tensor from around it. Each step draws
/// random numbers of its own. It has the limits of a function under vmap().
///
/// A bad index in the body fails the call after the loop has ended. Derivatives of any order,
/// vmap() and nested loops all work. The backward pass keeps what it needs from every step.
template <typename F, typename Carry, typename Xs>
auto scan(F&& body, const Carry& init, const Xs& xs, const ScanLoopOptions& options = {}) {
  const std::size_t carries = detail::flatten(init).size();
  const auto checked = [&](auto&& carry, auto&& x) {
    auto [next, y] = body(carry, x);
    detail::check_carry_count(detail::flatten(next).size(), carries);
    return std::pair(std::move(next), std::move(y));
  };
  detail::FlatCall<std::index_sequence<0, 1>, decltype(checked), const Carry&, const Xs&> call(
      checked, init, xs);
  const detail::Tensors results =
      detail::flat_scan(call.function(), call.inputs(), carries, options);
  return detail::unflatten(call.result_form(), results);
}

}  // namespace weft
#pragma GCC visibility pop
