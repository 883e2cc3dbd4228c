#include "runtime/cuda/gpu_memory.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "runtime/block_cache.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/per_device.h"

namespace weft::cuda {
namespace {

// Kept as long as the process.
std::byte* allocate_pinned(std::size_t bytes) {
  void* data = nullptr;
  check(driver().cuMemHostAlloc(&data, bytes, 0), "pin host memory");
  return static_cast<std::byte*>(data);
}

// Copies to the device through a ring of pinned slots, so that the host does not wait for the
// stream and may reuse its own memory at once. A slot is rewritten only after its copy has ended.
class Uploader {
 public:
  void copy(CUdeviceptr to, const std::byte* from, std::size_t bytes, CUstream stream) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t done = 0; done < bytes; done += kSlotBytes) {
      const std::size_t size = std::min(kSlotBytes, bytes - done);
      std::byte* slot = slots_ + next_ * kSlotBytes;
      copied_[next_].synchronize();
      std::memcpy(slot, from + done, size);
      check(driver().cuMemcpyHtoDAsync(to + done, slot, size, stream), "copy to the GPU");
      copied_[next_].record(stream);
      next_ = (next_ + 1) % kSlots;
    }
  }

 private:
  // 32 MiB, which lets the host queue a batch of 48 ImageNet images behind a running step.
  static constexpr std::size_t kSlots = 64;
  static constexpr std::size_t kSlotBytes = std::size_t{512} << 10;

  std::mutex mutex_;
  std::array<Event, kSlots> copied_;
  std::byte* slots_ = allocate_pinned(kSlots * kSlotBytes);
  std::size_t next_ = 0;
};

// Copies to the host. A small read, such as a loss, lands in pinned memory, which is quicker than
// the driver's own staging.
class Downloader {
 public:
  void copy(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
    if (bytes > kPinnedBytes) return copy_and_wait(to, from, bytes, stream);
    const std::scoped_lock lock(mutex_);
    copy_and_wait(pinned_, from, bytes, stream);
    std::memcpy(to, pinned_, bytes);
  }

 private:
  static constexpr std::size_t kPinnedBytes = std::size_t{64} << 10;

  static void copy_and_wait(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
    check(driver().cuMemcpyDtoHAsync(to, from, bytes, stream), "copy from the GPU");
    synchronize(stream);
  }

  std::mutex mutex_;
  std::byte* pinned_ = allocate_pinned(kPinnedBytes);
};

class GpuMemory final : public CachedMemory {
 public:
  explicit GpuMemory(const Context& context) : CachedMemory(context.device()), context_(context) {}

  void copy_from_host(void* to, const void* from, std::size_t bytes) override {
    context_.make_current();
    uploader_.copy(device_address(to), static_cast<const std::byte*>(from), bytes,
                   context_.work_stream());
  }

  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.make_current();
    downloader_.copy(to, device_address(from), bytes, context_.work_stream());
  }

  void copy_within(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.make_current();
    check(driver().cuMemcpyDtoDAsync(device_address(to), device_address(from), bytes,
                                     context_.work_stream()),
          "copy within the GPU");
  }

  void synchronize() override {
    context_.make_current();
    cuda::synchronize(context_.work_stream());
  }

 private:
  void* system_allocate(std::size_t bytes) override {
    context_.make_current();
    return allocate_uncached(bytes);
  }

  void system_free(void* data, std::size_t /*bytes*/) override {
    synchronize();  // Queued work may still use the block.
    check(driver().cuMemFree(device_address(data)), "free memory");
  }

  const Context& context_;
  Uploader uploader_;
  Downloader downloader_;
};

}  // namespace

DeviceMemory& gpu_memory(Device device) {
  return per_device<GpuMemory>(device, [device] {
    const Context& context = Context::of(device);
    context.make_current();
    return new GpuMemory(context);
  });
}

void* allocate_uncached(std::size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(status, "allocate memory");
  return device_pointer(address);
}

}  // namespace weft::cuda
