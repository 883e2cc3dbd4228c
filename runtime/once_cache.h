#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace weft::cpu {

// A thread-safe cache that makes each value once. Different keys are made side by side; threads
// that want the same one wait for the first. When making a value throws, the next caller tries
// again.
template <typename Value>
class OnceMap {
 public:
  template <typename Make>
  const Value& get(const std::string& key, const Make& make) {
    Entry& entry = entry_of(key);
    const std::scoped_lock lock(entry.mutex);
    if (!entry.value) entry.value.emplace(make());
    return *entry.value;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Value> value;
  };

  Entry& entry_of(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return entries_[key];
  }

  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace weft::cpu
