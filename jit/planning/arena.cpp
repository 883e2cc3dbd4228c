#include "jit/planning/arena.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/memory.h"

namespace weft::compiler {

Arena plan_arena(const std::vector<Lifetime>& blocks) {
  const auto size = [&](std::size_t block) {
    return round_up(blocks[block].bytes, kBufferAlignment);
  };
  std::vector<std::size_t> by_size(blocks.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), size);

  Arena arena{std::vector<std::size_t>(blocks.size())};
  const auto offset_of = [&](std::size_t block) { return arena.offsets[block]; };
  std::vector<std::size_t> by_offset;
  for (const std::size_t block : by_size) {
    std::size_t offset = 0;
    for (const std::size_t other : by_offset) {
      if (blocks[other].last < blocks[block].first || blocks[block].last < blocks[other].first) {
        continue;
      }
      if (offset + size(block) <= offset_of(other)) break;
      offset = std::max(offset, offset_of(other) + size(other));
    }
    arena.offsets[block] = offset;
    arena.bytes = std::max(arena.bytes, offset + size(block));
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, offset_of), block);
  }
  return arena;
}

// Blocks that are in use together form a chain, so each needs links only to its neighbours there.
Stacking stack_blocks(const std::vector<Lifetime>& blocks, const Arena& arena) {
  Stacking stacking{std::vector<std::size_t>(blocks.size())};
  std::iota(stacking.order.begin(), stacking.order.end(), 0);
  std::ranges::stable_sort(stacking.order, {}, [&](std::size_t block) {
    return std::pair(arena.offsets[block], blocks[block].bytes);
  });
  stacking.below.resize(blocks.size());
  const auto lifetime = [&](std::uint32_t position) { return blocks[stacking.order[position]]; };
  std::vector<std::uint32_t> by_start(blocks.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {},
                           [&](std::uint32_t position) { return lifetime(position).first; });

  std::set<std::uint32_t> live;
  std::set<std::pair<std::size_t, std::uint32_t>> ends;
  for (const std::uint32_t position : by_start) {
    while (!ends.empty() && ends.begin()->first < lifetime(position).first) {
      live.erase(ends.extract(ends.begin()).value().second);
    }
    ends.emplace(lifetime(position).last, position);
    const auto place = live.insert(position).first;
    if (place != live.begin()) stacking.below[position].push_back(*std::prev(place));
    if (std::next(place) != live.end()) stacking.below[*std::next(place)].push_back(position);
  }
  return stacking;
}

}  // namespace weft::compiler
