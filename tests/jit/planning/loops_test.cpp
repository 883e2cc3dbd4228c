// Where the blocks of a loop's body lie. Nothing here runs.
#include <gtest/gtest.h>

#include <set>

#include "jit/absent_backend.h"
#include "jit/pipeline.h"
#include "jit/plan/sizing.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

TEST(LoopParts, ShareNoMemorySinceTheyDoNotKeepInStep) {
  ir::Builder builder;
  const ir::Value first = builder.input({DType::Float32, {8, 32}});
  const ir::Value weights = builder.input({DType::Float32, {32, 32}});
  ir::LoopBuilder loop(builder, 5);
  const ir::Value carry = loop.carry(first);
  const ir::Value w = loop.constant(weights);
  ir::Value next = carry;
  for (int i = 0; i < 4; ++i) next = loop.body().apply(ir::Primitive::Matmul, {next, w});
  loop.pass_on(carry, next);
  const std::vector<ir::Value> results = std::move(loop).finish().carries;

  const auto backend =
      absent_backend(host_target(64, 32 << 20, 1 << 20), [](DType) { return true; });
  const Layout rows = Layout::row_major(2);
  const Plan plan =
      plan_program(std::move(builder).finish(results), {.inputs = {rows, rows}}, *backend).plan;
  const std::vector<Block>& blocks = plan.sizes.blocks;
  std::vector<std::size_t> offsets;
  place_blocks(blocks, std::vector<std::size_t>(blocks.size(), 1), offsets);
  ASSERT_GE(blocks.size(), 3);
  ASSERT_EQ(offsets.size(), 2 * blocks.size());
  EXPECT_EQ(std::set(offsets.begin(), offsets.end()).size(), offsets.size());
}

}  // namespace
}  // namespace weft::compiler
