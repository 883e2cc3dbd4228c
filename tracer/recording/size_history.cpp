#include "tracer/recording/size_history.h"

#include <weft/cache.h>
#include <weft/settings.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>

#include "runtime/cache/slot.h"

namespace weft::trace {
namespace {

// Past this many, the oldest but the first must earn theirs again.
constexpr std::size_t kMaxOwnPrograms = 16;

Hash hash_of(SizeHistory::Slots slots) { return hash_bytes(slots.data(), slots.size_bytes()); }

cache::Slot slot_of(Hash family) {
  return {cache::Kind::Sizes, {{"family", to_string(family)}}, {}};
}

// A hash, since a path may say who made the cache.
std::string this_folder() { return to_string(hash_text(std::string(cache_directory()))); }

template <typename T>
std::string_view bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

// Takes `count` from the front of `bytes`, which has them.
template <typename T>
std::vector<T> take_items(std::string_view& bytes, std::size_t count) {
  std::vector<T> items(count);
  if (count > 0) std::memcpy(items.data(), bytes.data(), count * sizeof(T));
  bytes.remove_prefix(count * sizeof(T));
  return items;
}

}  // namespace

SizeHistory::SizeHistory(Hash family, Slots slots)
    : family_(family),
      first_(slots.begin(), slots.end()),
      groups_(slots.size(), ir::kFixed),
      own_{hash_of(slots)} {
  if (tuning_enabled()) restore();
}

void SizeHistory::note(Slots slots) {
  std::map<std::tuple<std::int32_t, std::int64_t, std::int64_t>, std::int32_t> leaders;
  ir::SlotGroups refined = groups_;
  for (std::int32_t i = 0; i < std::ssize(slots); ++i) {
    if (groups_[i] == ir::kFixed && slots[i] == first_[i]) continue;
    refined[i] = leaders.try_emplace({groups_[i], first_[i], slots[i]}, i).first->second;
  }
  if (refined == groups_) return;
  groups_ = std::move(refined);
  store();
}

ir::SlotGroups SizeHistory::groups_at(Slots slots, std::int64_t least) const {
  ir::SlotGroups groups = groups_;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (slots[i] < least) groups[i] = ir::kFixed;
  }
  return groups;
}

bool SizeHistory::has_varied() const {
  return std::ranges::count(groups_, ir::kFixed) < std::ssize(groups_);
}

std::size_t SizeHistory::own_programs() const {
  const std::scoped_lock lock(own_mutex_);
  return own_.size();
}

bool SizeHistory::has_own_program(Slots slots) const {
  const Hash hash = hash_of(slots);
  const std::scoped_lock lock(own_mutex_);
  return std::ranges::count(own_, hash) > 0;
}

void SizeHistory::grant_own_program(Slots slots) {
  if (has_own_program(slots)) return;
  std::unique_lock lock(own_mutex_);
  if (own_.size() >= kMaxOwnPrograms) own_.erase(own_.begin() + 1);
  own_.push_back(hash_of(slots));
  lock.unlock();
  store();
}

// Whatever the entry holds is only advice: note() mends any group that the sizes contradict.
void SizeHistory::restore() {
  const std::optional<cache::Entry> entry = slot_of(family_).peek();
  if (!entry || entry->data.size() < bytes_of(first_).size() + bytes_of(groups_).size()) return;
  std::string_view bytes = entry->data;
  first_ = take_items<std::int64_t>(bytes, first_.size());
  groups_ = take_items<std::int32_t>(bytes, groups_.size());
  own_ = take_items<Hash>(bytes, std::min(bytes.size() / sizeof(Hash), kMaxOwnPrograms));
  shipped_ = value_of(entry->texts, "folder") != this_folder();
}

void SizeHistory::store() const {
  if (!cache_enabled() || !tuning_enabled()) return;
  std::string bytes(bytes_of(first_));
  bytes.append(bytes_of(groups_)).append(bytes_of(own_));
  slot_of(family_).store(std::move(bytes), {{"folder", this_folder()}});
}

}  // namespace weft::trace
