#include "jit/planning/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "jit/plan/sizing.h"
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

TEST(Arena, AStackingServesBlocksOfAnySizes) {
  std::mt19937 random(2);
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 200; ++i) {
    const std::size_t first = random() % 100;
    lifetimes.push_back({random() % 4 * (random() % 5000), first, first + random() % 20});
  }
  const Arena planned = plan_arena(lifetimes);
  const Stacking stacking = stack_blocks(lifetimes, planned);
  std::vector<Block> blocks;
  std::vector<std::size_t> bytes;
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    blocks.push_back({.below = stacking.below[i]});
    bytes.push_back(lifetimes[stacking.order[i]].bytes);
  }
  std::vector<std::size_t> offsets;
  EXPECT_LE(place_blocks(blocks, bytes, offsets), planned.bytes);

  for (std::size_t& size : bytes) size = 1 + random() % 9000;
  const std::size_t total = place_blocks(blocks, bytes, offsets);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    EXPECT_LE(offsets[i] + bytes[i], total);
    for (std::size_t j = 0; j < i; ++j) {
      const Lifetime& a = lifetimes[stacking.order[i]];
      const Lifetime& b = lifetimes[stacking.order[j]];
      ASSERT_TRUE(a.last < b.first || b.last < a.first || offsets[j] + bytes[j] <= offsets[i]);
    }
  }
}

}  // namespace
}  // namespace weft::compiler
