#include "runtime/memory/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/block_cache.h"

#ifdef __SANITIZE_ADDRESS__
#include <malloc.h>
#include <sanitizer/asan_interface.h>
#endif

namespace weft {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t kLeastMappedBytes = SIZE_MAX;  // The sanitizer knows only malloc's blocks.
#else
// malloc would keep such blocks in each thread's heap once they are freed. A server of 8 threads
// with changing sizes then holds four times the memory that it uses.
constexpr std::size_t kLeastMappedBytes = kHugePageBytes;
#endif

// It starts at a huge page.
void* map_block(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > PTRDIFF_MAX) return nullptr;
  bytes = round_up(bytes, page);
  void* const mapped = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePageBytes;
  std::byte* const data = static_cast<std::byte*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(data + bytes, kHugePageBytes - skipped);
  madvise(data, bytes, MADV_HUGEPAGE);  // Only advice: a refusal costs speed alone.
  return data;
}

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
    if (bytes >= kLeastMappedBytes) return map_block(bytes);
    void* data = nullptr;
    return posix_memalign(&data, kBufferAlignment, bytes) == 0 ? data : nullptr;
  }
  void system_free(void* data, std::size_t bytes) override {
    bytes >= kLeastMappedBytes ? void(munmap(data, bytes)) : std::free(data);
  }
};

}  // namespace

DeviceMemory& host_memory() {
  // Never destroyed: tensors with static storage may outlive any other static.
  static auto* const memory = new HostMemory;
  return *memory;
}

}  // namespace weft
