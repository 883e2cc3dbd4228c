#include "runtime/memory/memory.h"

#include <atomic>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/memory/derived.h"
#include "runtime/memory/host_memory.h"

#if WEFT_WITH_CUDA
#include "runtime/cuda/gpu_memory.h"
#endif

namespace weft {
namespace {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

DeviceMemory& memory_of(Device device) {
  if (device.is_cpu()) return host_memory();
#if WEFT_WITH_CUDA
  return cuda::gpu_memory(device);
#else
  fail("{} is not available: this build of Weft has no CUDA back end", device);
#endif
}

Buffer::Buffer(Device device, std::size_t bytes)
    : device_(device),
      memory_(&memory_of(device)),
      data_(bytes == 0 ? nullptr : memory_->allocate(bytes)),
      bytes_(bytes),
      serial_(next_serial()) {}

Buffer::Buffer(Device device, const void* data, std::size_t bytes,
               std::shared_ptr<const void> owner)
    : device_(device),
      data_(const_cast<void*>(data)),
      bytes_(bytes),
      serial_(next_serial()),
      owner_(std::move(owner)) {}

Buffer::~Buffer() {
  forget_derived(*this);
  if (memory_ != nullptr && data_ != nullptr) memory_->release(data_, bytes_);
}

std::shared_ptr<Buffer> copy_buffer(const Buffer& from, Device device) {
  if (from.device() != device && !from.device().is_cpu() && !device.is_cpu()) {
    return copy_buffer(*copy_buffer(from, Device::cpu()), device);
  }
  auto to = std::make_shared<Buffer>(device, from.bytes());
  if (from.bytes() == 0) return to;
  if (from.device() == device) {
    memory_of(device).copy_within(to->data(), from.data(), from.bytes());
  } else if (device.is_cpu()) {
    memory_of(from.device()).copy_to_host(to->data(), from.data(), from.bytes());
  } else {
    memory_of(device).copy_from_host(to->data(), from.data(), from.bytes());
  }
  return to;
}

}  // namespace weft
