// What the frontend tells a trace's journal, which undoes the changes that followed a failed op.
// Each call comes before the change, and does nothing unless ops are waiting to run or a jitted
// body has begun.
#pragma once

#include <weft/random.h>
#include <weft/tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "frontend/tensor/tensor_impl.h"

namespace weft::detail {

// How a journal finds a handle, which may be destroyed first.
struct WEFT_INTERNAL HandleAnchor {
  std::atomic<Tensor*> handle;
  std::uint64_t noted_in = 0;  // The last epoch in which a journal took the handle's tensor.
  // That of the handle which stands for this one once it is gone, as after a vector has grown.
  std::shared_ptr<HandleAnchor> heir = nullptr;
  // Whether the handle is back at the tensor that it had before the call.
  bool restored = false;
};

// The handle is about to get another tensor, or none.
void note_rebinding(Tensor& handle, const Tensor& next);
// `from` is about to be moved into `to`, which is new unless `assigning`. With no memory for a
// note, a failed call leaves the handles as the body did.
void note_move(Tensor& to, Tensor& from, bool assigning) noexcept;
// The tensor is about to get another history.
void note_new_history(const std::shared_ptr<TensorImpl>& impl);
// The cell is about to get a value in other memory, perhaps of another type or device.
void note_conversion(const std::shared_ptr<trace::Cell>& cell);
// The generator is about to go from `before` to `after`. `restore` is to put it back, unless it is
// no longer at `after` because another thread has drawn from it.
using RestoreGenerator = void (*)(RngState before, RngState after);
void note_generator(RngState before, RngState after, RestoreGenerator restore);

}  // namespace weft::detail
