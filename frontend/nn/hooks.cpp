#include <weft/nn/hooks.h>

#include <utility>

namespace weft::nn {

void HookHandle::remove() const {
  if (const auto hook = hook_.lock()) *hook = nullptr;
}

HookHandle Hookable::add_hook(ForwardHook hook) {
  std::erase_if(hooks_, [](const auto& each) { return !*each; });
  HookHandle handle;
  handle.hook_ = hooks_.emplace_back(
      std::make_shared<HookHandle::Slot>(std::make_shared<const ForwardHook>(std::move(hook))));
  return handle;
}

Tensor Hookable::hooked(const Tensor& input, Tensor output) const {
  // A hook may add or remove hooks, even itself.
  for (const auto& hook : std::vector(hooks_)) {
    const HookHandle::Slot running = *hook;
    if (!running) continue;
    if (Tensor changed = (*running)(input, output); changed.defined()) output = std::move(changed);
  }
  return output;
}

}  // namespace weft::nn
