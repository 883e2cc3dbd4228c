// A bounded cache of things that can be made again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash.h"
#include "runtime/memory/reclaimable.h"

namespace weft::ir {

// memory_stats() counts it, and empty_cache() empties it. Thread-safe. A T has `bytes()`: roughly
// what it holds on the heap, beside itself.
//
// A step at a new size adds about a hundred items, so adding one must be quick. The table is flat,
// with linear probing, and the CLOCK algorithm evicts one item at a time, whose memory the next one
// takes. A new size then costs infer_call() 0.9 us, against 1.4 us with unordered_maps that are
// dropped a generation at a time.
template <typename T>
class RecentCache {
 public:
  using Ref = std::shared_ptr<const T>;

  // The latest item stays even if it alone has more than `max_bytes`.
  explicit RecentCache(std::size_t max_bytes) : max_bytes_(max_bytes) {
    add_reclaimable([this] { return bytes(); }, [this] { clear(); });
  }
  // The destructor of a user's static may still run an op.
  ~RecentCache() = delete;

  // Null if there is none.
  Ref find(Hash key) {
    const std::scoped_lock lock(mutex_);
    if (slots_.empty()) return nullptr;
    Slot& slot = slots_[position_of(key)];
    slot.was_used = true;
    return slot.item;
  }

  // Replaces any that the key has.
  void put(Hash key, Ref item) {
    const auto added = static_cast<std::uint32_t>(kItemBytes + item->bytes());
    const std::scoped_lock lock(mutex_);
    while (count_ > 0 && bytes_ + added > max_bytes_) advance_hand();
    if (kSlotsPerItem * (count_ + 1) > slots_.size()) grow();
    Slot& slot = slots_[position_of(key)];
    if (!slot.item) ++count_;
    bytes_ = bytes_ + added - slot.bytes;
    slot = {key, std::move(item), added, slot.item != nullptr};
  }

  // `make` runs without the lock, so two threads may each make the same thing.
  template <typename Make>
  Ref find_or_make(Hash key, const Make& make) {
    if (Ref known = find(key)) return known;
    Ref made = make();
    put(key, made);
    return made;
  }

 private:
  struct Slot {
    Hash key;
    Ref item;  // Null in an empty slot.
    std::uint32_t bytes = 0;
    bool was_used = false;  // Since the hand last passed.
  };

  // The slots just ahead of the hand are twice as full as the average.
  static constexpr std::size_t kSlotsPerItem = 3;
  static constexpr std::size_t kMinSlots = 64;
  // With the reference counts and the allocator's headers.
  static constexpr std::size_t kItemBytes = sizeof(T) + kSlotsPerItem * sizeof(Slot) + 64;

  std::size_t wrapped(std::size_t position) const { return position & (slots_.size() - 1); }

  // That of the key's slot, or of the empty one where it belongs.
  std::size_t position_of(Hash key) const {
    std::size_t at = wrapped(key.low);
    while (slots_[at].item && slots_[at].key != key) at = wrapped(at + 1);
    return at;
  }

  void grow() {
    std::vector<Slot> old(std::max(2 * slots_.size(), kMinSlots));
    old.swap(slots_);
    for (Slot& slot : old) {
      if (slot.item) slots_[position_of(slot.key)] = std::move(slot);
    }
  }

  void advance_hand() {
    hand_ = wrapped(hand_ + 1);
    Slot& slot = slots_[hand_];
    if (!slot.item || std::exchange(slot.was_used, false)) return;
    --count_;
    bytes_ -= std::exchange(slot, {}).bytes;
    // The items that follow may have been pushed past this slot.
    for (std::size_t at = wrapped(hand_ + 1); slots_[at].item; at = wrapped(at + 1)) {
      const std::size_t place = position_of(slots_[at].key);
      if (place != at) std::swap(slots_[place], slots_[at]);
    }
  }

  std::size_t bytes() {
    const std::scoped_lock lock(mutex_);
    return bytes_;
  }

  void clear() {
    std::vector<Slot> dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(slots_);
    count_ = bytes_ = 0;
  }

  std::size_t max_bytes_;
  ForkSafeMutex mutex_;
  std::vector<Slot> slots_;  // None, or a power of two.
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::size_t hand_ = 0;
};

}  // namespace weft::ir
