#include "jit/cpu/sorting/ranking.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "runtime/base/vectorised.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

using Entries = std::span<std::uint64_t>;

void select_entry(Entries entries, std::int64_t place) {
  hwy::VQSelect(entries.data(), entries.size(), place, hwy::SortAscending());
}

// Each round halves every part at its median, until each thread has one to sort.
void sort_entries(Entries entries, std::int64_t threads) {
  const auto part = [&](std::int64_t index, std::int64_t parts) {
    const Range range = Range{0, std::ssize(entries)}.part(index, parts);
    return entries.subspan(range.begin, range.size());
  };
  const auto for_each_part = [](std::int64_t parts, const auto& body) {
    parallel_ranges(parts, [&](std::int64_t index, std::int64_t end) {
      while (index < end) body(index++);
    });
  };
  constexpr std::int64_t kLeastPart = 4096;  // About 10 us of sorting.
  std::int64_t parts = 1;
  for (; 2 * parts <= std::min(threads, std::ssize(entries) / kLeastPart); parts *= 2) {
    for_each_part(parts, [&](std::int64_t index) {
      select_entry(part(index, parts), std::ssize(part(2 * index, 2 * parts)));
    });
  }
  for_each_part(parts, [&](std::int64_t index) {
    const Entries own = part(index, parts);
    hwy::VQSort(own.data(), own.size(), hwy::SortAscending());
  });
}

template <typename Key>
WEFT_VECTORISED void lower_to(Key* least, const Key* keys, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) least[i] = std::min(least[i], keys[i]);
}

// Writes the indices of the keys up to `bound`, and returns how many there are.
template <typename Key>
WEFT_VECTORISED std::int64_t find_at_most(std::span<const Key> keys, Key bound,
                                          std::uint64_t* indices) {
  constexpr std::int64_t kAtOnce = 32;
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < std::ssize(keys); first += kAtOnce) {
    const std::int64_t end = std::min(first + kAtOnce, std::ssize(keys));
    if (end - first == kAtOnce) {
      Key least = std::numeric_limits<Key>::max();
      for (std::int64_t i = 0; i < kAtOnce; ++i) least = std::min(least, keys[first + i]);
      if (least > bound) continue;
    }
    for (std::int64_t i = first; i < end; ++i) {
      indices[count] = i;
      count += keys[i] <= bound ? 1 : 0;
    }
  }
  return count;
}

// Ascending indices, among which are those of the `count` least keys. If those are few, the keys
// are dealt to some more piles than that, and `count` of the piles' least keys bound them.
template <typename Key>
Entries candidates_for(std::span<const Key> keys, std::int64_t count, Entries room) {
  constexpr std::int64_t kMostPiles = 4096;
  const std::int64_t piles = round_up(2 * count, std::int64_t{32});
  if (piles > kMostPiles || 4 * piles > std::ssize(keys)) {
    std::iota(room.begin(), room.end(), 0);
    return room;
  }
  std::array<Key, kMostPiles> least;
  std::copy_n(keys.begin(), piles, least.begin());
  for (std::int64_t first = piles; first < std::ssize(keys); first += piles)
    lower_to(least.data(), &keys[first], std::min(piles, std::ssize(keys) - first));
  hwy::VQSelect(least.data(), piles, count - 1, hwy::SortAscending());
  return room.first(find_at_most(keys, least[count - 1], room.data()));
}

template <typename Key>
class Ranker {
 public:
  explicit Ranker(std::span<const Key> keys)
      : keys_(keys), index_bits_(std::bit_width(keys.size())) {}

  // Reorders `indices`, so that those at `places` are right.
  void rank(Entries indices, Range places, std::int64_t threads) const {
    if (!pack(indices)) {
      sort_entries(indices, threads);
      for (auto run = indices.begin(); run < indices.begin() + places.end;) {
        const auto end = std::find_if(run + 1, indices.end(), [&](std::uint64_t entry) {
          return (entry ^ *run) >> index_bits_ != 0;
        });
        unpack({run, end});
        if (end - run > 1) rank({run, end}, {0, end - run}, 1);
        run = end;
      }
      return;
    }
    if (places.end < std::ssize(indices)) select_entry(indices, places.end - 1);
    const bool is_settled = places.size() == 1 && places.end < std::ssize(indices);
    if (places.begin > 0 && !is_settled) select_entry(indices.first(places.end), places.begin);
    const Entries wanted = indices.subspan(places.begin, places.size());
    sort_entries(wanted, threads);
    unpack(wanted);
  }

 private:
  // Puts each key above its index, and says whether they are whole.
  bool pack(Entries indices) const {
    const int room = 64 - index_bits_;
    Key least = 0;
    int dropped = 0;
    if (std::numeric_limits<Key>::digits > room) {
      least = std::numeric_limits<Key>::max();
      Key most = 0;
      for (const std::uint64_t index : indices) {
        least = std::min(least, keys_[index]);
        most = std::max(most, keys_[index]);
      }
      dropped = std::max(0, std::bit_width(most - least) - room);
    }
    for (std::uint64_t& entry : indices)
      entry |= std::uint64_t{keys_[entry] - least} >> dropped << index_bits_;
    return dropped == 0;
  }

  void unpack(Entries entries) const {
    const std::uint64_t mask = (std::uint64_t{1} << index_bits_) - 1;
    for (std::uint64_t& entry : entries) entry &= mask;
  }

  std::span<const Key> keys_;
  int index_bits_;
};

}  // namespace

template <typename Key>
std::span<const std::uint64_t> rank_keys(std::span<const Key> keys, Range places,
                                         std::span<std::uint64_t> room, std::int64_t threads) {
  Ranker(keys).rank(candidates_for(keys, places.end, room), places, threads);
  return room.subspan(places.begin, places.size());
}

template std::span<const std::uint64_t> rank_keys(std::span<const std::uint32_t>, Range, Entries,
                                                  std::int64_t);
template std::span<const std::uint64_t> rank_keys(std::span<const std::uint64_t>, Range, Entries,
                                                  std::int64_t);

}  // namespace weft::cpu
