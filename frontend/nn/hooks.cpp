#include <weft/nn/hooks.h>

#include <utility>

namespace weft::nn {

HookHandle Hookable::add_hook(ForwardHook hook) {
  std::erase_if(hooks_, [](const auto& each) { return !*each; });
  hooks_.push_back(std::make_shared<Slot>(std::make_shared<const ForwardHook>(std::move(hook))));
  return HookHandle([slot = std::weak_ptr(hooks_.back())] {
    if (const auto living = slot.lock()) *living = nullptr;
  });
}

Tensor Hookable::hooked(const Tensor& input, Tensor output) const {
  // A hook may add or remove hooks, even itself.
  for (const auto& hook : std::vector(hooks_)) {
    const Slot running = *hook;
    if (!running) continue;
    if (Tensor changed = (*running)(input, output); changed.defined()) output = std::move(changed);
  }
  return output;
}

}  // namespace weft::nn
