#include "runtime/foreign_stream.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#endif

namespace weft {
namespace {

void order([[maybe_unused]] Device device, [[maybe_unused]] void* stream,
           [[maybe_unused]] bool ours_first) {
#if WEFT_WITH_CUDA
  if (device.is_cpu()) return;
  const cuda::Context& context = cuda::Context::of(device);
  context.make_current();
  auto* const theirs = static_cast<CUstream>(stream);
  cuda::Event reached;
  reached.record(ours_first ? context.work_stream() : theirs);
  reached.block(ours_first ? theirs : context.work_stream());
#endif
}

}  // namespace

void hand_to_stream(Device device, void* stream) { order(device, stream, /*ours_first=*/true); }

void take_from_stream(Device device, void* stream) { order(device, stream, /*ours_first=*/false); }

}  // namespace weft
