// Host memory that Weft keeps outside its buffers and can do without, such as the plans of eager
// ops. memory_stats() counts it, and empty_cache() frees it. Thread-safe.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace weft {

// Both functions must stay valid for as long as the process runs.
void add_reclaimable(std::function<std::size_t()> bytes, std::function<void()> clear);

// A `Cache(capacity)`, whose entries are taken to have `bytes_each`. It is never
// destroyed: the destructor of a user's static may still run an op.
template <typename Cache>
Cache& make_reclaimable_cache(std::size_t capacity, std::size_t bytes_each) {
  auto cache = std::make_unique<Cache>(capacity);
  add_reclaimable([kept = cache.get(), bytes_each] { return kept->size() * bytes_each; },
                  [kept = cache.get()] { kept->clear(); });
  return *cache.release();
}

std::size_t reclaimable_bytes();
void clear_reclaimable();

}  // namespace weft
