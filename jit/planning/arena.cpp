#include "jit/planning/arena.h"

#include <algorithm>
#include <functional>
#include <numeric>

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

}  // namespace weft::compiler
