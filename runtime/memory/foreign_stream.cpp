#include "runtime/memory/foreign_stream.h"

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
  const CurrentGpuGuard callers_gpu(device);
  const cuda::Context& context = cuda::Context::of(device);
  context.make_current();
  auto* const theirs = static_cast<CUstream>(stream);
  cuda::Event reached;
  reached.record(ours_first ? context.work_stream() : theirs);
  reached.block(ours_first ? theirs : context.work_stream());
#endif
}

}  // namespace

CurrentGpuGuard::CurrentGpuGuard([[maybe_unused]] Device device) {
#if WEFT_WITH_CUDA
  // It fails only when CUDA has not started or has shut down, and then there is nothing to restore.
  CUcontext current = nullptr;
  if (device.is_cuda() && cuda::driver().cuCtxGetCurrent(&current) == CUDA_SUCCESS) {
    context_ = current;
  }
#endif
}

CurrentGpuGuard::~CurrentGpuGuard() {
#if WEFT_WITH_CUDA
  if (context_) cuda::driver().cuCtxSetCurrent(static_cast<CUcontext>(*context_));
#endif
}

void hand_to_stream(Device device, void* stream) { order(device, stream, /*ours_first=*/true); }

void take_from_stream(Device device, void* stream) { order(device, stream, /*ours_first=*/false); }

}  // namespace weft
