#pragma once

#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/base/fork.h"

namespace weft {

// A thread-safe cache that makes each value once and keeps the most recently used. Different keys
// are made side by side; threads that want the same one wait for the first. When making a value
// throws, the next caller tries again. Values are handles, cheap to copy.
template <typename Key, typename Value>
class OnceCache {
 public:
  explicit OnceCache(std::size_t capacity) : capacity_(capacity) {}

  template <typename Make>
  Value get(const Key& key, const Make& make) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Entry>& found = touch(key);
    if (found->value) return *found->value;
    const std::shared_ptr<Entry> entry = found;
    lock.unlock();

    const std::scoped_lock making(entry->making);
    if (entry->value) return *entry->value;
    std::optional<Value> made;
    try {
      made.emplace(make());
    } catch (...) {
      forget(key, *entry);
      throw;
    }
    lock.lock();
    entry->value = made;
    const Order surplus = take_surplus();
    lock.unlock();  // Freeing a value may take a while.
    return *std::move(made);
  }

  // Makes nothing, and waits for nothing that is being made.
  std::optional<Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    order_.splice(order_.begin(), order_, found->second);
    return order_.front().second->value;
  }

  // Most recently used first.
  std::vector<Value> values() const {
    const std::scoped_lock lock(mutex_);
    std::vector<Value> found;
    for (const auto& [key, entry] : order_) {
      if (entry->value) found.push_back(*entry->value);
    }
    return found;
  }

  std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return order_.size();
  }

  void clear() {
    Order dropped;
    const std::scoped_lock lock(mutex_);
    index_.clear();
    dropped.swap(order_);
  }

 private:
  struct Entry {
    ForkSafeMutex making;
    std::optional<Value> value;  // Written under both mutexes, and so read under either.
  };
  using Order = std::list<std::pair<Key, std::shared_ptr<Entry>>>;

  const std::shared_ptr<Entry>& touch(const Key& key) {
    if (const auto found = index_.find(key); found != index_.end()) {
      order_.splice(order_.begin(), order_, found->second);
    } else {
      // In a list of its own until nothing more can throw.
      Order fresh;
      fresh.emplace_front(key, std::make_shared<Entry>());
      index_.emplace(key, fresh.begin());
      order_.splice(order_.begin(), fresh);
    }
    return order_.front().second;
  }

  void forget(const Key& key, const Entry& entry) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end() || found->second->second.get() != &entry) return;
    order_.erase(found->second);
    index_.erase(found);
  }

  Order take_surplus() {
    Order surplus;
    while (order_.size() > capacity_) {
      index_.erase(order_.back().first);
      surplus.splice(surplus.end(), order_, std::prev(order_.end()));
    }
    return surplus;
  }

  std::size_t capacity_;
  mutable ForkSafeMutex mutex_;
  Order order_;
  std::unordered_map<Key, typename Order::iterator> index_;
};

}  // namespace weft
