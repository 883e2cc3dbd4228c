// The generated GEMM and GEMV against plain loops in float64.
#include "jit/cpu/products/gemm_calls.h"
#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

class Gemm : public ProductTest {
 protected:
  template <typename Problem>
  static void check_gemm(Problem problem) {
    const auto plan = [&] { return cpu::plan_gemm(problem, cache()); };
    check_all_teams(problem, tolerance(problem.dtype), plan);
    if constexpr (requires { problem.kind; }) {
      if (problem.kind == ConvolutionKind::WeightGradient) return;
    }
    problem.constant_weights = true;
    check_all_teams(problem, tolerance(problem.dtype), plan);
  }
};
WEFT_ON_EACH_TARGET(Gemm);

TEST_P(Gemm, IsRightInRandomGeometriesFormatsAndStrides) {
  check_random_problems(120, [](const auto& problem) { return cpu::plan_gemm(problem, cache()); });
}

TEST_P(Gemm, MultipliesAnySizes) {
  // Tiny; few rows; many rows; so deep that threads split the sums; so tall that A is packed; one
  // row; one column.
  for (const auto& problem : matmuls({{1, 1, 1, 1},
                                      {1, 13, 131, 141},
                                      {1, 319, 67, 19},
                                      {1, 7, 19, 3001},
                                      {1, 517, 259, 5},
                                      {1, 1, 208, 401},
                                      {1, 301, 1, 250}})) {
    check_gemm(problem);
  }
}

TEST_P(Gemm, TakesAnEpilogueWithRowsOfAnyLength) {
  for (const auto& problem : matmuls({{1, 113, 144, 530}, {1, 7, 16, 6001}, {40, 2, 17, 3}})) {
    EXPECT_TRUE(cpu::plan_gemm(problem, cache())->block_support().epilogue);
    check_gemm(problem);
  }
}

TEST_P(Gemm, MultipliesEveryFloatingPointType) {
  for (const DType dtype : {DType::Float64, DType::BFloat16, DType::Float16}) {
    for (MatmulProblem problem : matmuls({{2, 13, 80, 19}, {1, 7, 16, 6001}, {1, 109, 16, 1090}})) {
      problem.dtype = dtype;
      check_gemm(problem);
    }
    for (const ConvolutionKind kind : kKinds)
      check_gemm(problem_of({{1, 70, 7, 5}, {16, 70, 2, 3}, 2, 1, 2}, kind, dtype));
  }
}

TEST_P(Gemm, KeepsNarrowWeightsNarrow) {
  for (const DType narrow : {DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8}) {
    for (MatmulProblem problem : matmuls({{1, 2, 128, 40}, {1, 14, 128, 1100}})) {
      if (problem.a_transposed) continue;
      problem.narrow_b = narrow;
      check_gemm(problem);
      problem.constant_weights = true;
      const bool is_read_in_place = problem.m == 2 && problem.b_transposed;
      EXPECT_EQ(cpu::plan_gemm(problem, cache())->packing().bytes,
                is_read_in_place ? 0 : problem.k * problem.n * element_size(narrow));
    }
  }
}

TEST_P(Gemm, ReadsALayersWeightsInPlaceForAFewRows) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const int64_t rows : {1, 3, 8}) {
      MatmulProblem problem{dtype, 1, rows, 1043, 171, /*a_transposed=*/false, true};
      check_gemm(problem);
      problem.constant_weights = true;
      EXPECT_EQ(cpu::plan_gemm(problem, cache())->packing().bytes, 0);
    }
  }
}

// q, k and v are views of one [batch, length, 3, heads, width], and the result has its heads inside
// its rows.
TEST_P(Gemm, ReadsAndWritesAttentionHeadsWhereTheyLie) {
  constexpr int64_t kHeads = 4;
  constexpr int64_t kWidth = 32;
  constexpr int64_t kRow = kHeads * kWidth;
  for (const int64_t length : {5, 48}) {
    const kernels::MatrixStrides heads{3 * kRow, {length * 3 * kRow, kWidth}};
    const MatmulProblem batch{.batch = 2 * kHeads, .m = length, .batch_shape = {2, kHeads}};
    MatmulProblem scores = batch;
    scores.n = length, scores.k = kWidth, scores.b_transposed = true;
    scores.a_strides = scores.b_strides = heads;
    check_gemm(scores);
    MatmulProblem mixed = batch;
    mixed.n = kWidth, mixed.k = length;
    mixed.b_strides = heads;
    mixed.out_strides = {kRow, {length * kRow, kWidth}};
    check_gemm(mixed);
  }
}

TEST_P(Gemm, ConvolvesInEveryDirectionAndGeometry) {
  std::vector<Geometry> geometries = assorted_geometries();
  geometries.push_back({{2, 67, 21, 23}, {19, 67, 3, 3}, 2, 1});
  geometries.push_back({{1, 96, 6, 7}, {48, 32, 3, 3}, 1, 1});
  for (const Geometry& geometry : geometries) {
    for (const ConvolutionKind kind : kKinds) {
      const ConvolutionProblem problem = problem_of(geometry, kind);
      if (problem.groups == 1 || problem.w[1] > 1) {
        check_gemm(problem);
      } else {
        EXPECT_EQ(cpu::plan_gemm(problem, cache()), nullptr);
      }
    }
  }
}

// Equal terms all round the same way: one running float32 sum of these is 1% off.
TEST_P(Gemm, KeepsLongSumsAccurate) {
  constexpr int64_t kTerms = 1'000'000;
  constexpr float kTerm = 0.1F;
  for (const auto& problem : matmuls({{1, 1, 1, kTerms}, {1, 2, 9, kTerms}})) {
    Case test{DType::Float32, Array(DType::Float32, problem.m * kTerms),
              Array(DType::Float32, problem.n * kTerms),
              std::vector<double>(problem.m * problem.n, double{kTerm} * kTerms)};
    std::fill_n(static_cast<float*>(test.a.data()), test.a.size(), kTerm);
    std::fill_n(static_cast<float*>(test.b.data()), test.b.size(), 1.0F);
    set_num_threads(problem.a_transposed ? 3 : 1);
    const Array result = run(*cpu::plan_gemm(problem, cache()), test);
    EXPECT_LE(relative_error(result, test.wanted), 1e-5) << to_string(problem);
  }
}

TEST_P(Gemm, CompilesNothingOnceAFewSizesHaveVaried) {
  const auto size = [](test::Dice& dice) { return dice.between(1, dice.one_of({3, 30, 200'000})); };
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const bool transposed : {false, true}) {
      expect_no_late_routines(cache(), [&](test::Dice& dice) {
        cpu::plan_gemm({dtype, dice.between(1, 9), size(dice), size(dice), size(dice), transposed,
                        dice.chance(0.5), false, false, false, dice.chance(0.5), true},
                       cache());
      });
    }
    if (std::string(GetParam()) != "native") break;
  }
}

}  // namespace
}  // namespace weft::testing
