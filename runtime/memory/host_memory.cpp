#include "runtime/memory/host_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "runtime/memory/block_cache.h"

#ifdef __SANITIZE_ADDRESS__
#include <malloc.h>
#include <sanitizer/asan_interface.h>
#endif

namespace weft {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

class HostMemory final : public CachedMemory {
 public:
  HostMemory() : CachedMemory(Device::cpu()) {}

#ifdef __SANITIZE_ADDRESS__
  // The cache would hide a freed buffer, and the bytes past a live one, from the sanitizer.
  void* allocate(std::size_t bytes) override {
    void* const data = CachedMemory::allocate(bytes);
    __asan_poison_memory_region(data, malloc_usable_size(data));
    __asan_unpoison_memory_region(data, bytes);
    return data;
  }
  void release(void* data, std::size_t bytes) noexcept override {
    __asan_poison_memory_region(data, bytes);
    CachedMemory::release(data, bytes);
  }
#endif

  void copy_from_host(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void copy_within(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void synchronize() override {}

 private:
  void* system_allocate(std::size_t bytes) override {
    const bool huge = bytes >= kHugePageBytes;
    void* data = nullptr;
    if (posix_memalign(&data, huge ? kHugePageBytes : kBufferAlignment, bytes) != 0) return nullptr;
    if (huge) madvise(data, bytes, MADV_HUGEPAGE);  // Only advice: a refusal costs speed alone.
    return data;
  }
  void system_free(void* data, std::size_t /*bytes*/) override { std::free(data); }
};

}  // namespace

DeviceMemory& host_memory() {
  // Never destroyed: tensors with static storage may outlive any other static.
  static auto* const memory = new HostMemory;
  return *memory;
}

}  // namespace weft
