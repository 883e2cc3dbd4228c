// The memory plan: every intermediate tensor at a fixed offset of one block.
#pragma once

#include <cstddef>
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

}  // namespace weft::compiler
