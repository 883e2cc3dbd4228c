// The memory plan: every intermediate tensor at an offset of one allocation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::compiler {

// A block that is in use from step `first` through step `last`.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct Arena {
  std::vector<std::size_t> offsets;  // Multiples of kBufferAlignment.
  std::size_t bytes = 0;
};

// Places the largest blocks first, each at the lowest offset that is free for its whole lifetime.
Arena plan_arena(const std::vector<Lifetime>& blocks);

// That placement as an order, which serves blocks of any sizes.
struct Stacking {
  std::vector<std::size_t> order;  // Of the blocks, lowest first.
  // For each position in `order`, earlier ones whose blocks it must lie above.
  std::vector<std::vector<std::uint32_t>> below;
};

Stacking stack_blocks(const std::vector<Lifetime>& blocks, const Arena& arena);

}  // namespace weft::compiler
