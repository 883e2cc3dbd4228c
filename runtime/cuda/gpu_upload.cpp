#include "runtime/cuda/gpu_upload.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

class GpuUpload final : public Upload {
 public:
  // The context is current.
  GpuUpload(std::shared_ptr<Buffer> pinned, const Context& context)
      : context_(context),
        pinned_(std::move(pinned)),
        result_(std::make_shared<Buffer>(context.device(), pinned_->bytes())) {
    CUstream stream = context.upload_stream();
    // The block may have been freed while work that uses it is still queued.
    Event allocated;
    allocated.record(context.work_stream());
    allocated.block(stream);
    check(driver().cuMemcpyHtoDAsync(device_address(result_->data()), pinned_->data(),
                                     pinned_->bytes(), stream),
          "copy to the GPU");
    copied_.record(stream);
  }

  ~GpuUpload() override {
    context_.clean_up([this] {
      if (result_) copied_.block(context_.work_stream());
      copied_.synchronize();
    });
  }

  std::shared_ptr<Buffer> take() override {
    context_.make_current();
    copied_.block(context_.work_stream());
    return std::move(result_);
  }

 private:
  const Context& context_;
  std::shared_ptr<Buffer> pinned_;
  std::shared_ptr<Buffer> result_;
  Event copied_;
};

}  // namespace

std::shared_ptr<Buffer> pinned_buffer(Device device, std::size_t bytes) {
  // Pinning is slow, so there are only two sizes for each power of two, and batches of changing
  // sizes share their blocks.
  const std::size_t size = round_up(bytes, std::max<std::size_t>(1, std::bit_floor(bytes) / 2));
  DeviceMemory& memory = pinned_memory(device);
  const std::shared_ptr<void> block(memory.allocate(size),
                                    [&memory, size](void* data) { memory.release(data, size); });
  return std::make_shared<Buffer>(Device::cpu(), block.get(), bytes, block);
}

std::unique_ptr<Upload> start_upload(std::shared_ptr<Buffer> pinned, Device device) {
  const Context& context = Context::of(device);
  context.make_current();
  return std::make_unique<GpuUpload>(std::move(pinned), context);
}

}  // namespace weft::cuda
