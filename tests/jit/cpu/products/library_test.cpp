// Convolutions and matmuls against plain loops in float64.
#include <cmath>
#include <random>

#include "jit/cpu/products/gemm_calls.h"
#include "jit/cpu/products/onednn.h"
#include "jit/cpu/products/winograd.h"
#include "runtime/cpu/thread_pool.h"
#include "tests/jit/cpu/products/products.h"
#include "tests/support/dice.h"
#include "tests/support/differential.h"

namespace weft::testing {
namespace {

std::vector<double> random_values(DType dtype, int64_t size, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values(size);
  for (double& value : values) value = as_real(round_to(dtype, normal(generator)));
  return values;
}

// Their sums are exact in any order.
std::vector<double> small_integers(DType /*dtype*/, int64_t size, unsigned seed) {
  std::mt19937 generator(seed);
  std::vector<double> values(size);
  for (double& value : values) value = static_cast<double>(generator() % 3) - 1;
  return values;
}

Case case_of(const ConvolutionProblem& p, decltype(&random_values) draw = random_values) {
  const kernels::OperandSizes sizes = kernels::operand_sizes(p);
  const std::vector<double> a = draw(p.dtype, sizes[0], 1);
  const std::vector<double> b = draw(p.dtype, sizes[1], 2);
  return {p.dtype, array_of(p.dtype, a), array_of(p.dtype, b), convolve(p, a, b)};
}

Case case_of(const MatmulProblem& p, decltype(&random_values) draw = random_values) {
  const std::vector<double> a = draw(p.dtype, p.batch * p.m * p.k, 1);
  const std::vector<double> b = draw(p.dtype, p.batch * p.k * p.n, 2);
  std::vector<double> wanted(p.batch * p.m * p.n);
  for (int64_t at = 0; at < std::ssize(wanted); ++at) {
    const int64_t i = at / p.n % p.m;
    const int64_t j = at % p.n;
    const double* left = &a[at / (p.m * p.n) * p.m * p.k];
    const double* right = &b[at / (p.m * p.n) * p.k * p.n];
    for (int64_t l = 0; l < p.k; ++l) {
      wanted[at] += left[p.a_transposed ? l * p.m + i : i * p.k + l] *
                    right[p.b_transposed ? j * p.k + l : l * p.n + j];
    }
  }
  return {p.dtype, array_of(p.dtype, a), array_of(p.dtype, b), wanted};
}

double relative_error(const Array& result, const std::vector<double>& wanted) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < result.size(); ++i) {
    error += std::pow(result.real(i) - wanted[i], 2);
    norm += wanted[i] * wanted[i];
  }
  return std::sqrt(error / norm);
}

// Sums of up to a few thousand float32 products; a half type then rounds once.
double tolerance(DType dtype) { return dtype == DType::Float32 ? 1e-6 : 0x1p-8; }

template <typename Problem>
void check(const std::shared_ptr<const LibraryCall>& call, const Problem& problem) {
  ASSERT_NE(call, nullptr) << to_string(problem);
  const Case test = case_of(problem);
  EXPECT_LE(relative_error(run(*call, test), test.wanted), tolerance(problem.dtype))
      << to_string(problem) << " by " << call->name();
}

std::vector<Geometry> assorted_geometries() {
  return {
      {{2, 5, 17}, {7, 5, 3}, 2, 1},
      {{2, 3, 20, 18}, {16, 3, 7, 7}, 2, 3},
      {{1, 16, 9, 8}, {24, 16, 3, 3}, 1, 1},
      {{2, 32, 7, 6}, {16, 32, 1, 1}, 2},
      {{3, 20, 9, 5}, {70, 20, 1, 1}},
      {{2, 12, 9, 9}, {18, 4, 3, 2}, 1, 2, 2},
      {{2, 70, 7, 6}, {9, 70, 2, 3}, 2, 1, 2},
      {{2, 16, 8, 7}, {16, 1, 3, 3}, 2, 1},
      {{1, 4, 6, 6}, {8, 1, 3, 3}},
      {{1, 6, 5, 6, 7}, {4, 3, 2, 3, 1}, 2, 1},
      {{2, 6, 5, 4, 7}, {4, 6, 3, 2, 3}, 2, 1},
      {{1, 2, 3, 3}, {3, 2, 1, 1}, 3, 3},
      {{1, 1, 1, 1}, {1, 1, 1, 1}},
  };
}

// With each operand transposed and not.
std::vector<MatmulProblem> matmuls(const std::vector<std::array<int64_t, 4>>& sizes) {
  std::vector<MatmulProblem> problems;
  for (const auto& [batch, m, n, k] : sizes) {
    for (int flags = 0; flags < 4; ++flags) {
      problems.push_back({DType::Float32, batch, m, n, k, flags % 2 == 1, flags / 2 == 1});
    }
  }
  return problems;
}

using OneDnn = SettingsTest;

TEST_F(OneDnn, ConvolvesInEveryDirectionAndGeometry) {
  for (const Geometry& geometry : assorted_geometries()) {
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind);
      check(plan_onednn(problem), problem);
    }
  }
}

// Passes if the algorithm declined the problem.
template <typename Problem>
void check_exactly(const std::shared_ptr<const LibraryCall>& call, const Problem& problem) {
  if (call == nullptr) return;
  const Case test = case_of(problem, small_integers);
  const Array result = run(*call, test);
  for (int64_t i = 0; i < result.size(); ++i) {
    ASSERT_EQ(result.real(i), as_real(round_to(problem.dtype, test.wanted[i])))
        << "element " << i << " of " << to_string(problem) << " by " << call->name();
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
        check_exactly(plan_onednn(problem), problem);
      }
    }
  }
}

ConvolutionProblem random_convolution(test::Dice& dice) {
  const int64_t rank = dice.one_of({1, 2, 2, 2, 3});
  const int64_t groups = dice.one_of({1, 1, 1, 1, 2, 16});
  const int64_t depth = groups == 16 ? 1 : dice.one_of({1, 3, 4, 8, 16, 17, 32});
  const int64_t filters =
      groups * (groups == 16 ? dice.between(1, 2) : dice.one_of({1, 3, 16, 17}));
  const int64_t batch = dice.between(1, 3);
  const bool pointwise = dice.chance(0.2);
  ConvolutionProblem problem{dice.pick(kKinds),
                             dice.one_of({DType::Float32, DType::BFloat16, DType::Float16}),
                             {batch, groups * depth},
                             {filters, depth},
                             {batch, filters}};
  problem.groups = groups;
  while (std::ssize(problem.stride) < rank) {
    const bool wide = std::ssize(problem.stride) == rank - 1 && rank < 3 && dice.chance(0.3);
    const int64_t size = dice.between(1, wide ? 40 : 6);
    const int64_t window = pointwise ? 1 : dice.between(1, rank == 3 ? 3 : 5);
    const int64_t padding = pointwise ? 0 : dice.one_of<int64_t>({0, 1, 3, window / 2, window / 2});
    const int64_t dilation = dice.one_of({1, 1, 1, 1, 2, 3});
    const int64_t room = size + 2 * padding - (window - 1) * dilation - 1;
    if (room < 0) continue;
    problem.x.push_back(size);
    problem.w.push_back(window);
    problem.stride.push_back(dice.one_of({1, 1, 2, 2, 3}));
    problem.padding.push_back(padding);
    problem.dilation.push_back(dilation);
    problem.y.push_back(room / problem.stride.back() + 1);
  }
  return problem;
}

MatmulProblem random_matmul(test::Dice& dice) {
  const auto size = [&] { return dice.between(1, dice.one_of({2, 20, 70})); };
  return {dice.one_of({DType::Float32, DType::BFloat16, DType::Float16}),
          dice.one_of({1, 1, 3}),
          size(),
          size(),
          size(),
          dice.chance(0.5),
          dice.chance(0.5)};
}

// A convolution and a matmul for each seed.
template <typename Plan>
void check_random_problems(std::uint32_t count, const Plan& plan) {
  const test::Seeds seeds = test::chosen_seeds({.first = 0, .count = count});
  std::uint32_t taken = 0;
  for (std::uint32_t i = 0; i < seeds.count && !::testing::Test::HasFailure(); ++i) {
    const std::uint32_t seed = seeds.first + i;
    SCOPED_TRACE(seed);
    set_num_threads(static_cast<int>(1 + seed % 3));
    test::Dice dice(seed);
    const ConvolutionProblem convolution = random_convolution(dice);
    const auto call = plan(convolution);
    taken += call != nullptr ? 1 : 0;
    check_exactly(call, convolution);
    const MatmulProblem matmul = random_matmul(dice);
    check_exactly(plan(matmul), matmul);
  }
  EXPECT_GT(taken, seeds.count / 10);
}

TEST_F(OneDnn, IsRightInRandomGeometries) {
  check_random_problems(1500, [](const auto& problem) { return plan_onednn(problem); });
}

TEST_F(OneDnn, MultipliesBatchesOfTransposedMatrices) {
  for (const auto& problem :
       matmuls({{1, 1, 1, 1}, {1, 1, 50, 9}, {1, 13, 1, 70}, {3, 19, 67, 33}})) {
    check(plan_onednn(problem), problem);
  }
}

class Generated : public ProductTest {
 protected:
  // However the work is shared out, the result is right, and does not depend on who does it.
  template <typename Problem, typename Plan>
  static void check_all_teams(const Problem& problem, double tolerance, const Plan& plan) {
    const Case test = case_of(problem);
    for (const int threads : {1, 3}) {
      set_num_threads(threads);
      const std::shared_ptr<const LibraryCall> call = plan();
      ASSERT_NE(call, nullptr) << to_string(problem);
      const Array result = run(*call, test);
      EXPECT_LE(relative_error(result, test.wanted), tolerance)
          << to_string(problem) << " by " << call->name();
      const std::unique_ptr<Buffer> packed =
          call->packing().bytes > 0 ? pack(*call, test) : nullptr;
      if (packed) {
        EXPECT_TRUE(run(*call, test, false, packed.get()) == result) << to_string(problem);
      }
      set_num_threads(1);
      // An epilogue must meet each element once, when it is final.
      const bool negate = call->epilogue_lanes() > 0;
      Array again = run(*call, test, negate, packed.get());
      for (int64_t i = 0; negate && i < again.size(); ++i) again.set(i, -again.real(i));
      EXPECT_TRUE(again == result) << to_string(problem) << " by " << call->name();
    }
  }

  template <typename Problem>
  static void check_gemm(Problem problem) {
    const auto plan = [&] { return cpu::plan_gemm(problem, cache()); };
    check_all_teams(problem, tolerance(problem.dtype), plan);
    if constexpr (requires { problem.kind; }) {
      if (problem.kind == ConvolutionKind::WeightGradient) return;
    }
    problem.steady_weights = true;
    check_all_teams(problem, tolerance(problem.dtype), plan);
  }
};
WEFT_ON_EACH_TARGET(Generated);

TEST_P(Generated, GemmIsRightInRandomGeometries) {
  check_random_problems(60, [](const auto& problem) { return plan_gemm(problem, cache()); });
}

TEST_P(Generated, GemmMultipliesAnySizes) {
  // Tiny; few rows; many rows; so deep that threads split the sums; so tall that A is packed.
  for (const auto& problem : matmuls({{1, 1, 1, 1},
                                      {1, 13, 131, 141},
                                      {1, 319, 67, 19},
                                      {1, 7, 19, 3001},
                                      {1, 517, 259, 5}})) {
    check_gemm(problem);
  }
}

TEST_P(Generated, GemmTakesAnEpilogueWhenItsRowsAreWholeVectors) {
  for (const auto& problem : matmuls({{1, 113, 144, 530}, {1, 7, 16, 6001}})) {
    EXPECT_GT(cpu::plan_gemm(problem, cache())->epilogue_lanes(), 0);
    check_gemm(problem);
  }
  EXPECT_EQ(cpu::plan_gemm(MatmulProblem{.n = 17}, cache())->epilogue_lanes(), 0);
}

TEST_P(Generated, GemmMultipliesPairsOfBFloat16) {
  const auto check_if_taken = [](const auto& problem, bool taken) {
    if (taken && cache().processor().multiplies_bfloat16) return check_gemm(problem);
    EXPECT_EQ(cpu::plan_gemm(problem, cache()), nullptr) << to_string(problem);
  };
  for (MatmulProblem problem : matmuls({{1, 1, 1, 2},
                                        {1, 13, 131, 142},
                                        {1, 319, 80, 19},
                                        {1, 7, 16, 6002},
                                        {1, 113, 67, 1090}})) {
    problem.dtype = DType::BFloat16;
    check_if_taken(problem, problem.k % 2 == 0 || (problem.a_transposed && !problem.b_transposed));
  }
  for (const Geometry& geometry : std::vector<Geometry>{{{3, 20, 9, 5}, {70, 20, 1, 1}},
                                                        {{1, 70, 7, 5}, {16, 70, 2, 3}, 2, 1, 2}}) {
    for (const ConvolutionKind kind : kKinds) {
      check_if_taken(problem_of(geometry, kind, DType::BFloat16),
                     kind != ConvolutionKind::DataGradient || geometry.stride == 1);
    }
  }
}

TEST_P(Generated, GemmConvolvesInEveryDirectionAndGeometry) {
  std::vector<Geometry> geometries = assorted_geometries();
  geometries.push_back({{2, 67, 21, 23}, {19, 67, 3, 3}, 2, 1});
  for (const Geometry& geometry : geometries) {
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind);
      if (problem.groups == 1) {
        check_gemm(problem);
      } else {
        EXPECT_EQ(cpu::plan_gemm(problem, cache()), nullptr);
      }
    }
  }
}

TEST_P(Generated, WinogradConvolvesInEveryDirection) {
  using cpu::winograd::Split;
  constexpr double kTolerance = 3e-6;  // The transforms magnify rounding errors a few times.
  for (const Geometry& geometry : std::vector<Geometry>{{{1, 16, 1, 1}, {16, 16, 3, 3}, 1, 1},
                                                        {{1, 16, 5, 3}, {32, 16, 3, 3}, 1, 3},
                                                        {{5, 16, 22, 23}, {16, 16, 3, 3}},
                                                        {{2, 144, 3, 5}, {80, 144, 3, 3}, 1, 1}}) {
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind);
      ASSERT_TRUE(cpu::winograd::applies_to(problem));
      for (const Split split : {Split::Tiles, Split::Filters}) {
        check_all_teams(problem, kTolerance,
                        [&] { return cpu::winograd::plan(problem, {split}, cache()); });
      }
    }
  }
}

TEST_P(Generated, WinogradTakesSteadyWeightsAndTilesOfEachSize) {
  using cpu::winograd::Split;
  for (const auto& [dtype, side] : std::vector<std::pair<DType, int>>{{DType::Float32, 4},
                                                                      {DType::Float32, 7},
                                                                      {DType::BFloat16, 4},
                                                                      {DType::BFloat16, 5},
                                                                      {DType::BFloat16, 6},
                                                                      {DType::BFloat16, 7}}) {
    // The largest tile magnifies errors ten times as much as the smallest, which bfloat16 cannot
    // show.
    const double bound = dtype == DType::BFloat16 ? tolerance(dtype) : side == 4 ? 3e-6 : 3e-5;
    for (const ConvolutionKind kind : {ConvolutionKind::Forward, ConvolutionKind::DataGradient}) {
      for (const auto& [split, geometry] :
           {std::pair(Split::Tiles, Geometry{{3, 16, 17, 13}, {32, 16, 3, 3}, 1, 2}),
            std::pair(Split::Filters, Geometry{{1, 80, 8, 5}, {80, 80, 3, 3}, 1, 1})}) {
        ConvolutionProblem problem = problem_of(geometry, kind, dtype);
        problem.steady_weights = true;
        ASSERT_TRUE(cpu::winograd::applies_to(problem));
        check_all_teams(problem, bound,
                        [&] { return cpu::winograd::plan(problem, {split, side}, cache()); });
      }
    }
  }
}

using Library = SettingsTest;

std::string choice(const Geometry& geometry, bool tune) {
  return compiler::cpu_backend().plan_convolution(problem_of(geometry, kKinds[0]), tune)->name();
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
    EXPECT_TRUE(choice({{1, 64, 9, 9}, {64, 1, 3, 3}}, tune).starts_with("oneDNN"));
  }
}

TEST_F(Library, KeepsWhatTuningChose) {
  set_tuning_enabled(true);
  compiler::Backend& backend = compiler::cpu_backend();
  const MatmulProblem matmul{DType::Float32, 1, 20, 64, 48};
  check(backend.plan_matmul(matmul, true), matmul);
  for (const ConvolutionKind kind : kKinds) {
    const ConvolutionProblem problem = problem_of({{2, 64, 14, 14}, {64, 64, 1, 1}}, kind);
    const auto call = backend.plan_convolution(problem, true);
    check(call, problem);
    EXPECT_EQ(backend.plan_convolution(problem, true), call);
  }
}

// With room for only half of it, the timings would write megabytes past their memory.
TEST_F(Library, TimesAProductWhoseResultIsWiderThanItsOperands) {
  set_tuning_enabled(true);
  const MatmulProblem problem{
      .dtype = DType::BFloat16, .m = 3000, .n = 3000, .k = 2, .wide_result = true};
  if (compiler::cpu_backend().plan_matmul(problem, true) == nullptr) GTEST_SKIP() << "no bfloat16";
}

TEST_F(Library, DeclinesFloat64AndIsRightInTheHalfTypesThatItTakes) {
  compiler::Backend& backend = compiler::cpu_backend();
  const Geometry geometry{{1, 16, 6, 6}, {16, 16, 3, 3}};
  EXPECT_EQ(backend.plan_matmul({.dtype = DType::Float64}, false), nullptr);
  EXPECT_EQ(backend.plan_convolution(problem_of(geometry, kKinds[0], DType::Float64), false),
            nullptr);
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const MatmulProblem matmul{dtype, 2, 9, 40, 33};
    if (const auto call = backend.plan_matmul(matmul, false)) check(call, matmul);
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind, dtype);
      if (const auto call = backend.plan_convolution(problem, false)) check(call, problem);
    }
  }
}

TEST_F(OneDnn, WeightsPackedByOneTeamServeAnother) {
  for (const Geometry& geometry : assorted_geometries()) {
    ConvolutionProblem problem = problem_of(geometry, ConvolutionKind::Forward);
    problem.steady_weights = true;
    set_num_threads(2);
    const auto call = plan_onednn(problem);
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
  const auto call = plan_onednn(problem);
  for (const int threads : {1, 4, 2}) {
    set_num_threads(threads);
    check(call, problem);
  }
  parallel_ranges(2, [&](int64_t /*begin*/, int64_t /*end*/) { check(call, problem); });
}

}  // namespace
}  // namespace weft::testing
