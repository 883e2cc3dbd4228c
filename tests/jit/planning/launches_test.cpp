// What a plan's launches tell the CPU's runner. Nothing here runs.
#include <gtest/gtest.h>

#include <variant>
#include <vector>

#include "jit/absent_backend.h"
#include "jit/pipeline.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

// The one launch that updates `count` tensors of `length` elements.
KernelLaunch launch_for(std::size_t count, std::int64_t length) {
  ir::Builder builder;
  std::vector<ir::Value> results;
  ir::Signature signature;
  for (std::size_t i = 0; i < count; ++i) {
    results.push_back(builder.input({DType::Float32, {length}}) * 3);
    signature.inputs.push_back(Layout::row_major(1));
  }
  const auto backend = absent_backend(host_target(64, 32 << 20), [](DType) { return false; });
  const ir::Graph graph = std::move(builder).finish(results);
  const Plan plan = plan_program(graph, signature, *backend).plan;
  EXPECT_EQ(plan.steps.size(), 1U);
  return std::get<KernelLaunch>(plan.steps.at(0).launch);
}

TEST(Launches, SmallTensorsWakeOtherThreadsOnlyWhenTheyAddUp) {
  const KernelLaunch few = launch_for(32, 512);
  EXPECT_EQ(few.instances.size(), 32U);
  EXPECT_TRUE(few.is_light);
  EXPECT_FALSE(launch_for(33, 512).is_light);
}

}  // namespace
}  // namespace weft::compiler
