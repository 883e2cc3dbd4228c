#include "runtime/memory/upload.h"

#include <utility>

#if WEFT_WITH_CUDA
#include "runtime/cuda/gpu_upload.h"
#endif

namespace weft {
namespace {

class AlreadyThere final : public Upload {
 public:
  explicit AlreadyThere(std::shared_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}
  std::shared_ptr<Buffer> take() override { return std::move(buffer_); }

 private:
  std::shared_ptr<Buffer> buffer_;
};

}  // namespace

std::shared_ptr<Buffer> staging_buffer(Device device, std::size_t bytes) {
#if WEFT_WITH_CUDA
  if (device.is_cuda() && bytes > 0) return cuda::pinned_buffer(device, bytes);
#endif
  memory_of(device);  // Throws when the device cannot be used.
  return std::make_shared<Buffer>(Device::cpu(), bytes);
}

std::unique_ptr<Upload> start_upload(std::shared_ptr<Buffer> staged, Device device) {
  if (device.is_cpu()) return std::make_unique<AlreadyThere>(std::move(staged));
#if WEFT_WITH_CUDA
  if (staged->bytes() > 0) return cuda::start_upload(std::move(staged), device);
#endif
  return std::make_unique<AlreadyThere>(copy_buffer(*staged, device));
}

}  // namespace weft
