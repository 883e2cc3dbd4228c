#include "jit/cuda/bounds.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace weft::cuda {
namespace {

// One kernel of n tasks, with a block of 1,000 bytes and then two of 1,024 n.
class BoundsTest : public testing::Test {
 protected:
  static compiler::Plan make_plan() {
    const compiler::Operand tasks{compiler::Operand::Source::Size, 0};
    const compiler::Operand bytes{compiler::Operand::Source::Size, 1};
    compiler::Plan plan{.steps = {{compiler::KernelLaunch{.instances = {{.tasks = tasks}}}}}};
    plan.sizes.blocks = {
        {{.value = 1000}}, {.bytes = bytes, .below = {0}}, {.bytes = bytes, .below = {1}}};
    return plan;
  }

  static compiler::Sizing sizing_at(std::int64_t n) {
    return {.sizes = {n, 1024 * n}, .arena_bytes = static_cast<std::size_t>(1024 + 2048 * n)};
  }

  void run(std::int64_t n, int times = 1) {
    for (int i = 0; i < times; ++i) changes_ += bounds_.cover(sizing_at(n)) ? 1 : 0;
    const auto& offsets = bounds_.offsets();
    ASSERT_GE(bounds_.grids()[0], n);
    ASSERT_EQ(offsets[1], 1024) << "a block of one size has no room to grow";
    ASSERT_GE(offsets[2] - offsets[1], 1024 * n);
    ASSERT_GE(bounds_.arena_bytes() - offsets[2], 1024 * n);
  }

  compiler::Plan plan_ = make_plan();
  Bounds bounds_{plan_, /*multiprocessors=*/132};
  int changes_ = 0;
};

TEST_F(BoundsTest, ChangeOnceForEachDoubling) {
  for (std::int64_t n = 2; n <= 4000; ++n) run(n);
  EXPECT_EQ(changes_, 9);
  EXPECT_LE(bounds_.arena_bytes(), 2 * sizing_at(4000).arena_bytes);
}

TEST_F(BoundsTest, LeaveLessRoomInALargeArenaAndNoneWhenTightened) {
  const compiler::Sizing large = sizing_at(1 << 20);
  run(1 << 20);
  EXPECT_LE(bounds_.arena_bytes(), large.arena_bytes / 4 * 5);
  bounds_.tighten(large);
  EXPECT_EQ(bounds_.arena_bytes(), large.arena_bytes);
  EXPECT_FALSE(bounds_.cover(large));
}

TEST_F(BoundsTest, ComeDownAfterOneLargeRun) {
  run(100'000);
  run(100, 15);
  EXPECT_EQ(changes_, 1);
  run(100);
  EXPECT_EQ(bounds_.grids()[0], 200);
  EXPECT_LE(bounds_.arena_bytes(), 2 * sizing_at(100).arena_bytes);
}

TEST_F(BoundsTest, StopChangingInAnyRhythm) {
  for (int lap = 0; lap < 50; ++lap) {
    run(100'000);
    run(100, 100);
  }
  EXPECT_EQ(changes_, 7);
}

}  // namespace
}  // namespace weft::cuda
