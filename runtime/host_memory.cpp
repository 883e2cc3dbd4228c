#include "runtime/host_memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "runtime/block_cache.h"

namespace weft {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

class HostMemory final : public CachedMemory {
 public:
  HostMemory() : CachedMemory(Device::cpu()) {}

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
