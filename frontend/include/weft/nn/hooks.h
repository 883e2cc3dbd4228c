/// @file
/// Looking at, or changing, what a layer gives.
#pragma once

#include <weft/module.h>
#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::nn {

/// Is given a layer's input and output. A tensor that it returns takes the place of the output.
using ForwardHook = std::function<Tensor(const Tensor& input, const Tensor& output)>;

/// A module that calls forward hooks: each built-in layer and model that maps one tensor to
/// another. Yours can derive from it too, and end its `operator()` with `return hooked(input,
/// output)`.
class Hookable : public Module {
 public:
  /// `hook` is a ForwardHook, or returns nothing. Hooks are called in the order of their
  /// registering, inside `jit` too.
  template <typename F>
  HookHandle register_forward_hook(F hook) {
    if constexpr (std::is_void_v<std::invoke_result_t<F&, const Tensor&, const Tensor&>>) {
      return add_hook([hook](const Tensor& input, const Tensor& output) mutable {
        hook(input, output);
        return Tensor();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }

 protected:
  /// `output`, as the hooks leave it.
  Tensor hooked(const Tensor& input, Tensor output) const;

 private:
  HookHandle add_hook(ForwardHook hook);

  // It is null once its hook is removed.
  using Slot = std::shared_ptr<const ForwardHook>;

  std::vector<std::shared_ptr<Slot>> hooks_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
