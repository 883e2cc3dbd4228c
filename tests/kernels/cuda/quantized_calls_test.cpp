// Each of the calls for quantised weights, held to the host's sums as tuning holds it.
#include <gmock/gmock.h>

#include <string>

#include "kernels/cuda/quantized.h"
#include "kernels/cuda/tuning.h"
#include "kernels/trial.h"
#include "runtime/base/arithmetic.h"
#include "runtime/types/layout.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

struct QuantizedCase {
  DType dtype = DType::BFloat16;
  std::int64_t bits = 4;
  std::int64_t rows = 1;
  std::int64_t out_features = 40;
  std::int64_t in_features = 96;
  std::int64_t group_size = 32;
  bool transposed = false;
  bool wide_result = false;

  kernels::Problem problem() const {
    const auto dense = [](DType type, const Shape& shape) {
      return kernels::Strided{type, shape, Layout::row_major(shape.size()).strides(shape)};
    };
    const std::int64_t tiles = divide_up(out_features, 16);
    const std::int64_t groups = divide_up(in_features, group_size);
    const std::int64_t columns = transposed ? in_features : out_features;
    const DType result = wide_result ? DType::Float32 : dtype;
    return {.op = "quantized_matmul",
            .operands = {dense(dtype, {rows, transposed ? out_features : in_features}),
                         dense(DType::Int32, {tiles, groups, group_size * bits / 32, 16}),
                         dense(DType::BFloat16, {tiles, groups, 16})},
            .results = {dense(result, {rows, columns})},
            .attributes = {bits, transposed, columns, result}};
  }

  // The one that the cost model chooses.
  kernels::CallRef call() const {
    const auto candidates = kind().candidates(problem(), /*tune=*/false);
    return std::ranges::min(candidates, {}, &kernels::Candidate::cost).plan();
  }

  void expect_right(const std::string& name) const {
    SCOPED_TRACE(to_string(problem()));
    const kernels::TrialShaper shape = kind().shape_trial;
    const auto expected = kind().expectations(problem(), trial_operands(problem(), shape));
    const kernels::Verdict verdict =
        check(problem(), *call(), expected, *cuda::tuning_device(cuda::Context::of(gpu())), shape);
    EXPECT_THAT(call()->name(), testing::StartsWith(name));
    EXPECT_TRUE(verdict.ran && !expected.empty());
    EXPECT_EQ(verdict.fault, "");
  }

  static kernels::CallKind kind() { return cuda::quantized_kind(cuda::Context::of(gpu())); }
};

TEST(QuantizedCalls, FewRowsAreRight) {
  for (const QuantizedCase& each : std::vector<QuantizedCase>{
           {.in_features = 2200, .group_size = 48},
           {.dtype = DType::Float16, .bits = 8, .rows = 3, .in_features = 301, .wide_result = true},
           {.dtype = DType::Float32, .rows = 11, .out_features = 7}}) {
    each.expect_right("few rows");
  }
}

TEST(QuantizedCalls, PanelsAreRightInBothDirections) {
  for (const QuantizedCase& each : std::vector<QuantizedCase>{
           {.rows = 17, .out_features = 301, .in_features = 70, .wide_result = true},
           {.rows = 2, .in_features = 301, .group_size = 48, .transposed = true},
           {.dtype = DType::Float64, .bits = 8, .rows = 20, .out_features = 256},
           {.dtype = DType::Float64, .bits = 8, .out_features = 21, .transposed = true}}) {
    each.expect_right("panels");
  }
}

TEST(QuantizedCalls, AreRightAtTheSizesOfRealModels) {
  WEFT_GPU_ONLY();
  for (const std::int64_t bits : {8, 4}) {
    QuantizedCase{DType::BFloat16, bits, 1, 14'336, 4096}.expect_right("few rows");
    QuantizedCase{DType::Float16, bits, 2048, 14'336, 4096}.expect_right("panels");
    QuantizedCase{DType::BFloat16, bits, 2048, 14'336, 4096, 32, true}.expect_right("panels");
  }
}

TEST(QuantizedCalls, NeverWidenTheWholeWeight) {
  WEFT_SIMULATED_ONLY();  // A real cuBLASLt has a workspace of its own choosing.
  const auto workspace = [](std::int64_t rows, std::int64_t side, bool transposed) {
    return QuantizedCase{DType::BFloat16, 4, rows, side, side, 32, transposed}
        .call()
        ->workspace_bytes();
  };
  constexpr std::size_t kOfCublaslt = 8 << 10;
  EXPECT_EQ(workspace(16, 1024, false), 0);
  for (const bool transposed : {false, true}) {
    EXPECT_LT(workspace(17, 1024, transposed), 1024 * 1024 / 2 + kOfCublaslt);   // The codes.
    EXPECT_LT(workspace(100'000, 1024, transposed), 1024 * 1024 + kOfCublaslt);  // Half of it.
    EXPECT_LT(workspace(100'000, 16'384, transposed), (16 << 20) + kOfCublaslt);
  }
}

// A decoded token has hundreds of these. Its input is a new buffer each time.
TEST(QuantizedCalls, AreReplayedWithNoStagingOrFurtherCapture) {
  manual_seed(0);
  nn::Linear layer(96, 96, {.bias = false});
  nn::quantize(layer, {.bits = 4});
  const auto twice = [&](const Tensor& x) { return layer(layer(x)); };
  const Tensor x = randn({1, 96});
  const Tensor expected = twice(x);
  layer.to(gpu());
  const auto jitted = jit(twice);
  const sim::Counters before = sim::counters();
  for (int token = 1; token <= 6; ++token) {
    EXPECT_LT(relative_error(jitted((x * token).to(gpu())), expected * token), 1e-5);
  }
  if (!sim::simulated()) return;
  const sim::Counters counted = sim::counters() - before;
  EXPECT_EQ(counted.captures, 1);
  EXPECT_EQ(counted.replays, 5);
  EXPECT_EQ(counted.kernels, 2 * 6);
}

}  // namespace
}  // namespace weft::test
