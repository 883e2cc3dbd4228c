// The instructions by which a CPU's kernels reach memory. Nothing here runs.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "jit/absent_backend.h"
#include "jit/pipeline.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"

namespace weft::loop {
namespace {

using ir::Value;

// The kernels of `function`, for a row-major float32 input and AVX-512.
std::vector<Kernel> kernels_for(const Shape& shape, const std::function<Value(Value)>& function) {
  ir::Builder builder;
  const Value result = function(builder.input({DType::Float32, shape}));
  const auto backend =
      compiler::absent_backend(compiler::host_target(64, 32 << 20), [](DType) { return false; });
  const ir::Graph graph = std::move(builder).finish(std::vector{result});
  return plan_program(graph, {.inputs = {Layout::row_major(shape.size())}}, *backend).plan.kernels;
}

std::ptrdiff_t count_of(const std::vector<Kernel>& kernels, Opcode opcode) {
  std::ptrdiff_t count = 0;
  for (const Kernel& kernel : kernels) {
    count += std::ranges::count(kernel.instructions, opcode, &Instruction::opcode);
  }
  return count;
}

bool gathers_or_scatters(const std::vector<Kernel>& kernels) {
  return std::ranges::any_of(kernels, [](const Kernel& kernel) {
    return std::ranges::any_of(kernel.instructions, [&](const Instruction& each) {
      const bool accesses = each.opcode == Opcode::Load || each.opcode == Opcode::Store;
      return accesses && kernel.instructions[each.operands[0]].type.lanes > 1;
    });
  });
}

Value in_row_major(Value x) {
  return x.builder().apply(ir::Primitive::WithLayout, {x}, {ir::dim_range(0, x.type().rank())});
}

TEST(Accesses, PaddingIsAMaskedCopy) {
  const auto kernels = kernels_for({300, 200}, [](Value x) {
    return ir::ops::update_slice(ir::constant(x.builder(), 7, {x.dtype(), {300, 203}}), x, 1, 2);
  });
  EXPECT_FALSE(gathers_or_scatters(kernels));
  EXPECT_EQ(count_of(kernels, Opcode::Load), 1);
}

TEST(Accesses, AStridedPoolAndItsGradientShuffle) {
  const ir::ops::Windows windows{{1, 2}, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {32, 32}};
  const auto forward =
      kernels_for({8, 64, 64}, [&](Value x) { return sum(windows.unfold(x, 0), {3, 4}); });
  EXPECT_FALSE(gathers_or_scatters(forward));
  EXPECT_EQ(count_of(forward, Opcode::LoadStrided), 9);

  const auto backward = kernels_for({8, 32, 32, 1, 1}, [&](Value g) {
    return windows.fold(broadcast_to(g, {8, 32, 32, 3, 3}), {8, 64, 64});
  });
  EXPECT_FALSE(gathers_or_scatters(backward));
  EXPECT_EQ(count_of(backward, Opcode::LoadNearby), 0);
}

TEST(Accesses, AFlipIsAReversedLoad) {
  const auto kernels = kernels_for({100, 77}, [](Value x) {
    return ir::ops::take(x, 1, 76 - ir::ops::positions(x.builder(), 77));
  });
  EXPECT_FALSE(gathers_or_scatters(kernels));
  EXPECT_EQ(count_of(kernels, Opcode::LoadStrided), 1);
}

TEST(Accesses, ATransposingCopyAndAScanAlongRowsGoByTiles) {
  const auto copy =
      kernels_for({301, 203}, [](Value x) { return in_row_major(transpose(x, 0, 1)); });
  EXPECT_FALSE(gathers_or_scatters(copy));
  EXPECT_EQ(count_of(copy, Opcode::Transpose), 1);

  const auto scan = kernels_for({301, 203}, [](Value x) { return cumulative_sum(x, 1); });
  EXPECT_FALSE(gathers_or_scatters(scan));
  EXPECT_EQ(count_of(scan, Opcode::Transpose), 2);
}

TEST(Accesses, ShortRowsFillWholeVectors) {
  const auto kernels =
      kernels_for({50'000, 3}, [](Value x) { return x * ir::ops::slice(x, 0, 0, 1); });
  EXPECT_FALSE(gathers_or_scatters(kernels));
  const std::vector<Instruction>& code = kernels.at(0).instructions;
  EXPECT_EQ(std::ranges::find(code, Opcode::Store, &Instruction::opcode)->type.lanes, 16);
}

TEST(Accesses, OnlyALongRunningSumIsSplit) {
  const auto running_sum = [](Value x) { return cumulative_sum(x, 0); };
  EXPECT_EQ(kernels_for({1'000'000}, running_sum).size(), 2U);
  EXPECT_EQ(kernels_for({10'000}, running_sum).size(), 1U);
}

}  // namespace
}  // namespace weft::loop
