// oneDNN's convolutions and matmuls, and the choice among the algorithms.
#include "jit/cpu/products/onednn.h"
#include "kernels/planner.h"
#include "kernels/product_kinds.h"
#include "runtime/cpu/thread_pool.h"
#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

using OneDnn = SettingsTest;

TEST_F(OneDnn, ConvolvesInEveryDirectionAndGeometry) {
  for (const Geometry& geometry : assorted_geometries()) {
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind);
      check(cpu::plan_onednn(problem), problem);
    }
  }
}

TEST_F(OneDnn, AvoidsItsUnsoundImplementations) {
  const std::vector<Geometry> geometries = {
      {{2, 3, 32, 32}, {16, 3, 1, 1}, 2},         // Strided, and under a vector of channels.
      {{1, 1, 180}, {1, 1, 1}, 2, 0, 2},          // The same, in a long row.
      {{3, 3, 3, 1}, {3, 3, 3, 3}, 2, 1},         // Narrower than the stride.
      {{1, 17, 3, 33}, {16, 17, 2, 2}, 1, 0, 2},  // Dilated.
      {{3, 3, 2, 4, 5}, {17, 3, 3, 3, 3}, 1, 1},  // Thinner than the window.
      {{1, 1, 1, 4, 7}, {16, 1, 3, 3, 3}, 1, 1},  // The same, with one channel.
      {{1, 16, 2, 1}, {16, 1, 1, 31}, 1, 63},     // With windows wholly in the padding.
  };
  for (const Geometry& geometry : geometries) {
    for (const ConvolutionKind kind : kKinds) {
      for (const DType dtype : {DType::Float32, DType::BFloat16}) {
        const ConvolutionProblem problem = problem_of(geometry, kind, dtype);
        check_exactly(cpu::plan_onednn(problem), problem);
      }
    }
  }
}

TEST_F(OneDnn, IsRightInRandomGeometries) {
  check_random_problems(1500, [](const auto& problem) { return cpu::plan_onednn(problem); });
}

TEST_F(OneDnn, MultipliesBatchesOfTransposedMatrices) {
  for (const auto& problem :
       matmuls({{1, 1, 1, 1}, {1, 1, 50, 9}, {1, 13, 1, 70}, {3, 19, 67, 33}})) {
    check(cpu::plan_onednn(problem), problem);
  }
}

using Library = SettingsTest;

template <typename Problem>
std::shared_ptr<const ProductCall> plan(const Problem& problem, bool tune) {
  return std::dynamic_pointer_cast<const ProductCall>(
      compiler::cpu_backend().planner().plan(kernels::problem_of(problem), tune));
}

std::string choice(const Geometry& geometry, bool tune) {
  return plan(problem_of(geometry, kKinds[0]), tune)->name();
}

TEST_F(Library, ChoosesByTheModelWhenTuningIsOff) {
  set_tuning_enabled(false);
  for (const bool tune : {false, true}) {
    EXPECT_EQ(choice({{8, 64, 40, 40}, {64, 64, 3, 3}, 1, 1}, tune),
              "generated Winograd 4x4 by tiles");
    EXPECT_EQ(choice({{2, 320, 12, 12}, {320, 320, 3, 3}, 1, 1}, tune),
              "generated Winograd 4x4 by filters");
    EXPECT_EQ(choice({{1, 640, 6, 6}, {960, 640, 1, 1}}, tune), "generated GEMM");
    EXPECT_TRUE(choice({{1, 3, 64, 64}, {32, 3, 5, 5}}, tune).starts_with("oneDNN"));
    EXPECT_EQ(choice({{1, 64, 9, 9}, {64, 1, 3, 3}}, tune), "generated depthwise");
  }
}

TEST_F(Library, KeepsWhatTuningChose) {
  set_tuning_enabled(true);
  const MatmulProblem matmul{DType::Float32, 1, 20, 64, 48};
  check(plan(matmul, true), matmul);
  for (const ConvolutionKind kind : kKinds) {
    const ConvolutionProblem problem = problem_of({{2, 64, 14, 14}, {64, 64, 1, 1}}, kind);
    const auto call = plan(problem, true);
    check(call, problem);
    EXPECT_EQ(plan(problem, true), call);
  }
}

// With room for only half of it, the timings would write megabytes past their memory.
TEST_F(Library, TimesAProductWhoseResultIsWiderThanItsOperands) {
  set_tuning_enabled(true);
  const MatmulProblem problem{
      .dtype = DType::BFloat16, .m = 3000, .n = 3000, .k = 2, .wide_result = true};
  if (plan(problem, true) == nullptr) GTEST_SKIP() << "no bfloat16";
}

TEST_F(Library, TakesEveryFloatingPointType) {
  const Geometry geometry{{1, 16, 6, 6}, {16, 16, 3, 3}};
  for (const DType dtype : {DType::Float64, DType::Float16, DType::BFloat16}) {
    const MatmulProblem matmul{dtype, 2, 9, 40, 33};
    check(plan(matmul, false), matmul);
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind, dtype);
      const auto call = plan(problem, false);
      // This one may be left to Winograd in float32.
      if (call || !is_half(dtype) || kind != ConvolutionKind::WeightGradient) check(call, problem);
    }
  }
}

// At each size, a program must be able to go on with the epilogue and the packed weights that it
// has. A few rows may do without those.
TEST_F(Library, ChoosesAlikeAtEverySizeThatVaries) {
  const auto expect_alike = [](const auto& problem_at) {
    std::shared_ptr<const ProductCall> first;
    for (const int64_t size : {1001, 2, 3, 5, 8, 17, 56, 200}) {
      auto problem = problem_at(size);
      problem.constant_weights = problem.sizes_vary = true;
      const auto call = plan(problem, true);
      if (!first) first = call;
      EXPECT_TRUE(call->name().starts_with("generated")) << to_string(problem);
      EXPECT_TRUE(call->block_support().epilogue) << to_string(problem);
      if (size <= 8 && call->name() == "generated GEMV") continue;
      EXPECT_EQ(call->packing().name, first->packing().name) << to_string(problem);
    }
  };
  // With AMX, large products in bfloat16 repay oneDNN's planning.
  const bool has_pairs = cpu::find_processor(cpu_target()).multiplies_bfloat16;
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    if (dtype == DType::BFloat16 && !has_pairs && cpu::onednn_takes(dtype)) continue;
    for (const int64_t n : {1, 3, 16, 50, 128, 1000}) {
      expect_alike([&](int64_t m) { return MatmulProblem{dtype, 1, m, n, 64, false, true}; });
    }
    for (const Shape& w :
         {Shape{64, 3, 7, 7}, Shape{64, 64, 3, 3}, Shape{256, 256, 3, 3}, Shape{256, 64, 1, 1}}) {
      expect_alike([&](int64_t side) {
        return problem_of({{1, w[1], side, side}, w, 1, w[2] / 2}, kKinds[0], dtype);
      });
    }
  }
}

TEST_F(OneDnn, WeightsPackedByOneTeamServeAnother) {
  for (const Geometry& geometry : assorted_geometries()) {
    ConvolutionProblem problem = problem_of(geometry, ConvolutionKind::Forward);
    problem.constant_weights = true;
    set_num_threads(2);
    const auto call = cpu::plan_onednn(problem);
    if (call->packing().bytes == 0) continue;
    const Case test = case_of(problem);
    const std::unique_ptr<Buffer> packed = pack(*call, test);
    for (const int threads : {2, 1, 5}) {
      set_num_threads(threads);
      EXPECT_TRUE(run(*call, test, false, packed.get()) == run(*call, test)) << to_string(problem);
    }
  }
}

TEST_F(OneDnn, SurvivesAChangeOfThreadsAndACallFromAParallelRegion) {
  const auto problem =
      problem_of({{6, 16, 12, 12}, {16, 16, 5, 5}}, ConvolutionKind::WeightGradient);
  set_num_threads(2);
  const auto call = cpu::plan_onednn(problem);
  for (const int threads : {1, 4, 2}) {
    set_num_threads(threads);
    check(call, problem);
  }
  parallel_ranges(2, [&](int64_t /*begin*/, int64_t /*end*/) { check(call, problem); });
}

}  // namespace
}  // namespace weft::testing
