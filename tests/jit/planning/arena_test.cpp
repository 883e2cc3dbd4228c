#include "jit/planning/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "runtime/memory/memory.h"

namespace weft::compiler {
namespace {

TEST(Arena, AChainNeedsRoomForTwoBlocks) {
  std::vector<Lifetime> blocks;
  for (std::size_t step = 0; step < 10; ++step) blocks.push_back({1000, step, step + 1});
  EXPECT_EQ(plan_arena(blocks).bytes, 2048U);
}

TEST(Arena, BlocksThatLiveTogetherNeverOverlap) {
  std::mt19937 random(2);
  std::vector<Lifetime> blocks;
  for (int i = 0; i < 300; ++i) {
    const std::size_t first = random() % 100;
    blocks.push_back({1 + random() % 5000, first, first + random() % 20});
  }
  const Arena arena = plan_arena(blocks);
  const auto end = [&](std::size_t block) { return arena.offsets[block] + blocks[block].bytes; };
  for (std::size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(arena.offsets[a] % kBufferAlignment, 0U);
    ASSERT_LE(end(a), arena.bytes);
    for (std::size_t b = 0; b < a; ++b) {
      if (blocks[a].last < blocks[b].first || blocks[b].last < blocks[a].first) continue;
      ASSERT_TRUE(end(a) <= arena.offsets[b] || end(b) <= arena.offsets[a]) << a << ", " << b;
    }
  }
}

}  // namespace
}  // namespace weft::compiler
