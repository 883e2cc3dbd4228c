// A bounded cache of things that can be made again.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/base/fork.h"
#include "runtime/base/hash.h"
#include "runtime/memory/reclaimable.h"

namespace weft::ir {

// Keeps two generations and drops the older when the newer is full, so that what is in use stays
// and a hit costs one look-up. Thread-safe.
template <typename T>
class RecentCache {
 public:
  using Ref = std::shared_ptr<const T>;

  // memory_stats() counts `bytes_each` for an entry, and empty_cache() drops them all.
  explicit RecentCache(std::size_t generation_size, std::size_t bytes_each = 256)
      : generation_size_(generation_size) {
    add_reclaimable([this, bytes_each] { return size() * bytes_each; }, [this] { clear(); });
  }
  ~RecentCache() = delete;

  // `make` runs without the lock. When two threads make the same thing, both get the first.
  template <typename Make>
  Ref find_or_make(Hash key, const Make& make) {
    if (Ref known = find(key)) return known;
    Ref made = make();
    const std::scoped_lock lock(mutex_);
    return remember(key, std::move(made));
  }

 private:
  std::size_t size() {
    const std::scoped_lock lock(mutex_);
    return recent_.size() + older_.size();
  }

  void clear() {
    std::unordered_map<Hash, Ref> recent;
    std::unordered_map<Hash, Ref> older;
    const std::scoped_lock lock(mutex_);
    recent.swap(recent_);
    older.swap(older_);
  }

  Ref find(Hash key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
    auto entry = older_.extract(key);
    return entry ? remember(key, std::move(entry.mapped())) : nullptr;
  }

  Ref remember(Hash key, Ref value) {
    if (recent_.size() >= generation_size_) older_ = std::exchange(recent_, {});
    return recent_.try_emplace(key, std::move(value)).first->second;
  }

  std::size_t generation_size_;
  ForkSafeMutex mutex_;
  std::unordered_map<Hash, Ref> recent_;
  std::unordered_map<Hash, Ref> older_;
};

}  // namespace weft::ir
