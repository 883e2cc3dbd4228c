// What the compiler plans, for a CPU and for a GPU. Nothing here runs; the values are checked
// against the interpreter elsewhere.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "jit/absent_backend.h"
#include "jit/pipeline.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;

struct Planned {
  Plan plan;
  std::vector<PlannedOutput> outputs;
  ir::ProgramReport report;
};

class Fusion : public ::testing::TestWithParam<Target> {
 protected:
  Value input(const Shape& shape, const Layout& layout, DType dtype = DType::Float32) {
    signature.inputs.emplace_back(layout);
    return builder->input({dtype, shape});
  }
  Value input(const Shape& shape) { return input(shape, Layout::row_major(shape.size())); }
  Value image(const Shape& shape) { return input(shape, Layout::channels_last(shape.size())); }
  Value number() {
    signature.inputs.emplace_back();
    return ir::convert(builder->input({DType::Float64, {}}), DType::Float32);
  }
  Value convolve(Value x, Value w) {
    return builder->apply(Primitive::Convolution, {x, w},
                          {Dims{1, 1}, Dims{0, 0}, Dims{1, 1}, std::int64_t{1}});
  }

  // Starts a new graph afterwards.
  Planned plan(const std::vector<Value>& outputs) {
    const auto backend =
        absent_backend(GetParam(), [](DType dtype) { return dtype == DType::Float32; });
    const ir::Graph graph = std::move(*builder).finish(outputs);
    builder.emplace();
    const PlannedProgram program = plan_program(graph, std::exchange(signature, {}), *backend);
    return {program.plan, program.outputs, report_of(program, *backend)};
  }

  static std::vector<std::string> kinds(const Planned& program) {
    std::vector<std::string> found;
    for (const ir::LaunchReport& launch : program.report.launches) {
      found.push_back(launch.transposes ? "transpose" : launch.kind);
    }
    return found;
  }

  using Kinds = std::vector<std::string>;
  std::optional<ir::Builder> builder{std::in_place};
  ir::Signature signature;
};

TEST_P(Fusion, AChainThroughViewsAndBroadcastsIsOneKernel) {
  const Value x = input({64, 96});
  const Value y = ir::tanh(ir::reshape(x * input({96}) + number(), {64, 8, 12})) * 2;
  const Planned program = plan({y * y + y});
  ASSERT_EQ(kinds(program), Kinds{"elementwise"});
  EXPECT_EQ(program.report.launches[0].bytes_read, (64 * 96 + 96) * 4U);
  EXPECT_EQ(program.report.launches[0].bytes_written, 64 * 96 * 4U);
  EXPECT_EQ(program.report.arena_bytes, 0U);
}

// As one index, these would have 3^60 terms.
TEST_P(Fusion, ReshapesThatDivideEachOthersIndicesAreStoredNowAndThen) {
  Value transposed = input({3, 5, 7});
  for (int i = 0; i < 60; ++i) transposed = reshape(permute(transposed, {2, 1, 0}), {3, 5, 7});
  EXPECT_EQ(kinds(plan({transposed})).size(), 10U);

  Value cut = input({100, 7});
  for (std::int64_t rows = 100; rows > 40; --rows) {
    const Value columns = reshape(cut, {7, rows});
    const Value start = constant(*builder, 1, {DType::Int64, {}});
    cut = reshape(builder->apply(Primitive::Slice, {columns, start}, {1, rows - 1, 1}),
                  {rows - 1, 7});
  }
  EXPECT_LE(kinds(plan({cut})).size(), 20U);
}

TEST_P(Fusion, SoftmaxKeepsItsRows) {
  const Value x = input({512, 1000});
  const Value e = ir::exp(x - ir::unsqueeze(ir::amax(x, {1}), {1}));
  const Planned program = plan({e / ir::unsqueeze(ir::sum(e, {1}), {1})});
  EXPECT_EQ(kinds(program), Kinds{"reduction"});
  EXPECT_EQ(program.report.arena_bytes, 0U);
}

TEST_P(Fusion, SiblingReductionsReadTheirTensorOnce) {
  const Value x = input({300'000, 64});
  const Planned program = plan({ir::sum(x, {0}), ir::amax(x * x, {0}) + 1});
  constexpr std::size_t kBytes = std::size_t{300'000} * 64 * 4;
  ASSERT_EQ(kinds(program), (Kinds{"reduction", "reduction"}));  // The partial sums, then the rest.
  EXPECT_EQ(program.report.launches[0].bytes_read, kBytes);
  EXPECT_LT(program.report.launches[1].bytes_read, kBytes / 20);
}

TEST_P(Fusion, AGpuMergesTheSplitsOfAModestReductionInTheSameLaunch) {
  const Planned program = plan({ir::sum(input({100'000, 64}), {0})});
  EXPECT_EQ(kinds(program), Kinds(GetParam().gpu ? 1 : 2, "reduction"));
}

TEST_P(Fusion, ALongColumnSaysWhyItsConsumerIsApart) {
  const Value x = input({300'000, 64});
  const Planned program = plan({x - ir::sum(x, {0})});
  EXPECT_EQ(kinds(program), (Kinds{"reduction", "reduction", "elementwise"}));
  ASSERT_EQ(program.report.refused_fusions.size(), 1U);
  EXPECT_NE(program.report.refused_fusions[0].find("too long for one task"), std::string::npos);
}

TEST_P(Fusion, OnlyTheFirstConvolutionsInputIsTransposed) {
  const Value first = convolve(input({2, 8, 9, 9}), image({16, 8, 3, 3}));
  const Value second = convolve(ir::maximum(first + input({16, 1, 1}), 0), image({4, 16, 3, 3}));
  const Planned program = plan({second});
  EXPECT_EQ(kinds(program), (Kinds{"transpose", "convolution", "elementwise", "convolution"}));
  EXPECT_EQ(program.outputs[0].layout, Layout::channels_last(4));
}

TEST_P(Fusion, AMatmulReadsAndWritesEitherWayRound) {
  const Value w = input({10, 32});
  const Value gradient = ir::matmul(ir::transpose(input({4, 32}), 0, 1), input({4, 10}));
  signature.updates = {{0, 0}};
  const Planned program = plan({w - ir::transpose(gradient, 0, 1)});
  EXPECT_EQ(kinds(program), (Kinds{"matmul", "elementwise"}));
}

TEST_P(Fusion, AMatmulWithNoLibraryStoresNoProducts) {
  const Layout rows = Layout::row_major(2);
  const Planned program = plan(
      {ir::matmul(input({64, 48}, rows, DType::Float64), input({48, 80}, rows, DType::Float64))});
  EXPECT_EQ(kinds(program), Kinds{"reduction"});
  EXPECT_EQ(program.report.arena_bytes, 0U);
}

TEST_P(Fusion, UpdatesOfManySizesAreOneLaunchInPlace) {
  const Value rate = number();
  std::vector<Value> outputs;
  for (std::int64_t i = 1; i <= 40; ++i) {
    signature.updates.push_back({signature.inputs.size(), outputs.size()});
    const Value weight = i % 2 == 0 ? image({8, 4 * i, 3, 3}) : input({12 * i});
    outputs.push_back(weight - rate * (i % 2 == 0 ? image(weight.shape().pinned())
                                                  : input(weight.shape().pinned())));
  }
  const Planned program = plan(outputs);
  EXPECT_EQ(kinds(program), Kinds{"elementwise"});
  EXPECT_EQ(program.report.peak_bytes, 0U);
}

TEST_P(Fusion, AnUpdateThatReadsOtherElementsOfItselfIsStaged) {
  const Value x = input({32, 32});
  signature.updates = {{0, 0}};
  const Planned program = plan({x + ir::transpose(x, 0, 1)});
  EXPECT_EQ(program.report.launches.size(), 2U);
  EXPECT_EQ(program.report.arena_bytes, 32 * 32 * 4U);
}

TEST_P(Fusion, WritingASliceCostsTheSlice) {
  const Value cache = input({1024, 64});
  signature.inputs.emplace_back();
  const Value at = builder->input({DType::Int64, {}});
  const Value written = builder->apply(Primitive::UpdateSlice, {cache, input({1, 64}) * 2, at},
                                       {std::int64_t{0}, std::int64_t{1}});
  signature.updates = {{0, 0}};
  const Planned program = plan({written, ir::matmul(written, input({64, 8}))});
  ASSERT_EQ(kinds(program), (Kinds{"elementwise", "matmul"}));
  EXPECT_EQ(program.report.launches[0].bytes_read, 64 * 4U);
  EXPECT_EQ(program.report.launches[0].bytes_written, 64 * 4U);
}

TEST_P(Fusion, AMaskIsRecomputedFromATensorThatIsReadAnyway) {
  const Shape shape{8, 16, 32, 32};
  const Value x = image(shape);
  const Value w = image({16, 16, 1, 1});
  const Value active = ir::maximum(x * input({16, 1, 1}), 0);
  const Value later = convolve(convolve(convolve(active, w), w), w);
  const Planned program = plan({ir::where(active > 0, later, 0) * x});
  EXPECT_EQ(program.report.launches.back().bytes_read, (2 * shape.numel() + 16) * 4U);
}

TEST_P(Fusion, GenericKernelsServeManySizes) {
  std::set<Hash> kernels;
  for (std::int64_t length = 1; length < 100'000; length += 1 + length / 16) {
    const Value x = input({length});
    signature.generic_sizes = true;
    for (const loop::Kernel& kernel : plan({ir::sum(x * x, {0}) / length}).plan.kernels) {
      kernels.insert(hash_of(kernel));
    }
  }
  EXPECT_LE(kernels.size(), 10U);
}

TEST_P(Fusion, OnAGpuACallThatNothingWaitsForRunsOnTheSide) {
  const Value x = image({2, 8, 4, 4});
  const Value w = image({8, 8, 1, 1});
  const Value aside = convolve(x, image({8, 8, 3, 3}));
  signature.repeated = true;
  const Plan planned = plan({aside, convolve(convolve(convolve(x, w), w), w)}).plan;
  EXPECT_EQ(planned.steps[0].join, GetParam().gpu ? std::optional<std::size_t>(4) : std::nullopt);
  EXPECT_EQ(planned.steps[1].join, std::nullopt);
}

TEST_P(Fusion, OnTheCpuAKernelWritesOverAnOperandThatIsDead) {
  const Value w = image({64, 64, 1, 1});
  const Value y = convolve(ir::tanh(convolve(image({4, 64, 8, 8}), w)), w);
  EXPECT_EQ(plan({y}).report.arena_bytes, (GetParam().gpu ? 2 : 1) * 4 * 64 * 8 * 8 * 4U);
}

TEST_P(Fusion, OnTheCpuOnlyAResultThatTheCacheCannotHoldIsStreamed) {
  const auto streams = [&](std::int64_t elements) {
    const Plan planned = plan({input({elements}) * 2}).plan;
    return std::ranges::count(planned.kernels.at(0).instructions, loop::Opcode::Stream,
                              &loop::Instruction::opcode) > 0;
  };
  EXPECT_FALSE(streams(1 << 20));
  EXPECT_EQ(streams(1 << 23), GetParam().cache_bytes > 0);
}

TEST_P(Fusion, OnAGpuOneLaunchPreparesTheParametersOfAllLayers) {
  constexpr int kLayers = 10;
  Value x = image({2, 8, 4, 4});
  for (int layer = 0; layer < kLayers; ++layer) x = convolve(x, ir::tanh(image({8, 8, 1, 1})));
  EXPECT_EQ(std::ranges::count(kinds(plan({x})), "elementwise"), GetParam().gpu ? 1 : kLayers);
}

INSTANTIATE_TEST_SUITE_P(Targets, Fusion,
                         ::testing::Values(host_target(16, 0), host_target(64, 32 << 20),
                                           gpu_target(132)),
                         [](const auto& target) {
                           return target.param.gpu
                                      ? "Gpu"
                                      : "Cpu" + std::to_string(target.param.vector_bytes);
                         });

}  // namespace
}  // namespace weft::compiler
