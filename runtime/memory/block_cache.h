#pragma once

#include <cstddef>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/memory/memory.h"

namespace weft {

// A device's memory behind a cache of freed blocks, so that a steady training step neither calls
// the system's allocator nor faults a page in. Sizes are rounded up to one of eight classes per
// power of two. The cache holds no more than the most that was ever in use at once.
class CachedMemory : public DeviceMemory {
 public:
  explicit CachedMemory(Device device) : device_(device) {}

  void* allocate(std::size_t bytes) override;
  void release(void* data, std::size_t bytes) noexcept override;
  bool has_room_for(std::size_t bytes) final;
  void empty_cache() override;
  MemoryUse use() const final;

 protected:
  // Returns null when the system is out of memory.
  virtual void* system_allocate(std::size_t bytes) = 0;
  virtual void system_free(void* data, std::size_t bytes) = 0;

 private:
  struct SizeClass {
    std::size_t blocks = 0;
    // Has room for them all, so that releasing one cannot fail.
    std::vector<void*> free;
  };

  // Gives up the cached blocks if it must. Null when even that is not enough.
  void* take_from_system(std::size_t bytes);
  void free_cached_blocks();

  Device device_;
  mutable ForkSafeMutex mutex_;
  std::unordered_map<std::size_t, SizeClass> classes_;
  MemoryUse use_;
};

}  // namespace weft
