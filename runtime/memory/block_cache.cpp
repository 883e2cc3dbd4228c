#include "runtime/memory/block_cache.h"

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"

namespace weft {
namespace {

// Small programs may cache this much whatever their peak, so that they never go back to the system.
constexpr std::size_t kMinCacheBytes = std::size_t{64} << 20;

std::size_t size_class(std::size_t bytes) {
  const std::size_t unit = std::max(kBufferAlignment, std::bit_floor(bytes) / 8);
  return (bytes + unit - 1) & ~(unit - 1);
}

}  // namespace

void* CachedMemory::allocate(std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  const std::scoped_lock lock(mutex_);
  auto& [blocks, free] = classes_[size];
  void* data = nullptr;
  if (!free.empty()) {
    data = free.back();
    free.pop_back();
  } else {
    free.reserve(std::bit_ceil(blocks + 1));
    if (use_.reserved - use_.allocated > std::max(kMinCacheBytes, use_.peak_allocated)) {
      free_cached_blocks();
    }
    data = take_from_system(size);
    if (data == nullptr) {
      throw OutOfMemoryError(format_text(
          "{} is out of memory: {} bytes were asked for, with {} in use by tensors and programs",
          device_, bytes, use_.allocated));
    }
    ++blocks;
    use_.reserved += size;
  }
  use_.allocated += size;
  use_.peak_allocated = std::max(use_.peak_allocated, use_.allocated);
  return data;
}

void CachedMemory::release(void* data, std::size_t bytes) noexcept {
  const std::size_t size = size_class(bytes);
  const std::scoped_lock lock(mutex_);
  classes_.find(size)->second.free.push_back(data);
  use_.allocated -= size;
}

bool CachedMemory::has_room_for(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  void* const data = take_from_system(bytes);
  if (data != nullptr) system_free(data, bytes);
  return data != nullptr;
}

void CachedMemory::empty_cache() {
  const std::scoped_lock lock(mutex_);
  free_cached_blocks();
}

MemoryUse CachedMemory::use() const {
  const std::scoped_lock lock(mutex_);
  return use_;
}

void* CachedMemory::take_from_system(std::size_t bytes) {
  if (void* const data = system_allocate(bytes)) return data;
  free_cached_blocks();
  return system_allocate(bytes);
}

void CachedMemory::free_cached_blocks() {
  for (auto& [size, kept] : classes_) {
    for (; !kept.free.empty(); kept.free.pop_back()) {
      system_free(kept.free.back(), size);
      --kept.blocks;
      use_.reserved -= size;
    }
  }
}

}  // namespace weft
