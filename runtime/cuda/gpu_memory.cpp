#include "runtime/cuda/gpu_memory.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/per_device.h"
#include "runtime/memory/block_cache.h"

namespace weft::cuda {
namespace {

// The host reads and writes it as any other memory. A block is released only once the copies that
// use it have ended.
class PinnedMemory final : public CachedMemory {
 public:
  explicit PinnedMemory(const Context& context) : CachedMemory(Device::cpu()), context_(context) {}

  void copy_from_host(void* to, const void* from, std::size_t bytes) override {
    copy_within(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    copy_within(to, from, bytes);
  }
  void copy_within(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void synchronize() override {}

 private:
  void* system_allocate(std::size_t bytes) override {
    context_.make_current();
    void* data = nullptr;
    const CUresult status = driver().cuMemHostAlloc(&data, bytes, 0);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(status, "pin host memory");
    return data;
  }

  void system_free(void* data, std::size_t /*bytes*/) override {
    context_.make_current();
    check(driver().cuMemFreeHost(data), "free pinned memory");
  }

  const Context& context_;
};

// Kept as long as the process.
std::byte* allocate_pinned(Device device, std::size_t bytes) {
  return static_cast<std::byte*>(pinned_memory(device).allocate(bytes));
}

// Copies to the device through a ring of pinned slots, so that the host does not wait for the
// stream and may reuse its own memory at once. A slot is rewritten only after its copy has ended.
class Uploader {
 public:
  explicit Uploader(Device device) : slots_(allocate_pinned(device, kSlots * kSlotBytes)) {}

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
  std::byte* slots_;
  std::size_t next_ = 0;
};

// Copies to the host. A small read, such as a loss, lands in pinned memory, which is quicker than
// the driver's own staging.
class Downloader {
 public:
  explicit Downloader(Device device) : pinned_(allocate_pinned(device, kPinnedBytes)) {}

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
  std::byte* pinned_;
};

class GpuMemory final : public CachedMemory {
 public:
  explicit GpuMemory(const Context& context)
      : CachedMemory(context.device()),
        context_(context),
        uploader_(context.device()),
        downloader_(context.device()) {}

  void empty_cache() override {
    CachedMemory::empty_cache();
    pinned_memory(context_.device()).empty_cache();
  }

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

DeviceMemory& pinned_memory(Device device) {
  return per_device<PinnedMemory>(device,
                                  [device] { return new PinnedMemory(Context::of(device)); });
}

void* allocate_uncached(std::size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(status, "allocate memory");
  return device_pointer(address);
}

}  // namespace weft::cuda
