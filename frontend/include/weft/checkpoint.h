/// @file
/// Trading time for memory in the backward pass.
#pragma once

#include <weft/detail/tensor_tree.h>
#include <weft/tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

void run_checkpointed(const std::function<void()>& first, std::function<void()> again);

/// A tensor with `tensor`'s present value and history, which later changes do not reach.
Tensor snapshot(const Tensor& tensor);
/// The same, with a value that the compiler cannot tell is `tensor`'s.
Tensor disguise(const Tensor& tensor);

template <auto Copy, typename T>
auto copy_tensors(const T& argument) {
  return TreeOf<T>::map(argument, [](const Tensor& tensor) { return Copy(tensor); });
}

}  // namespace detail

/// Calls `function(args...)`, but saves nothing of it for the backward pass, which calls it again:
/// with the same arguments, random draws and autocast mode. Gradients are as without it, those of
/// the tensors that `function` captures included.
///
/// Tensors among `args`, also those in standard containers, are kept with their present values;
/// other arguments are copied. `function` is kept as by jit(). What it refers to must stay alive
/// and unchanged until the backward pass, and its side effects happen twice. For example, batch
/// norm updates its running statistics twice, as in PyTorch. Checkpoints may be nested, and work
/// with autograd::grad(), higher derivatives and `jit`.
template <typename F, typename... Args>
auto checkpoint(F&& function, const Args&... args) {
  using Plain = std::decay_t<F>;
  if constexpr (std::is_lvalue_reference_v<F> && !std::is_copy_constructible_v<Plain>) {
    return checkpoint(std::ref(function), args...);
  } else {
    const auto kept = std::make_shared<Plain>(std::forward<F>(function));
    using Saved = std::tuple<decltype(detail::copy_tensors<detail::snapshot>(args))...>;
    auto again = [kept, saved = Saved(detail::copy_tensors<detail::snapshot>(args)...)] {
      std::apply(
          [&](const auto&... values) {
            std::invoke(*kept, detail::copy_tensors<detail::disguise>(values)...);
          },
          saved);
    };
    std::optional<std::decay_t<std::invoke_result_t<Plain&, const Args&...>>> result;
    detail::run_checkpointed([&] { result.emplace(std::invoke(*kept, args...)); },
                             std::move(again));
    return std::move(*result);
  }
}

}  // namespace weft
#pragma GCC visibility pop
