// The generated depthwise convolutions against plain loops in float64.
#include "jit/cpu/products/depthwise.h"

#include "jit/cpu/products/stray_nans.h"
#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

class Depthwise : public ProductTest {};
WEFT_ON_EACH_TARGET(Depthwise);

ConvolutionProblem random_depthwise(test::Dice& dice) {
  const int64_t channels = dice.one_of({2, 7, 16, 24, 33, 64});
  ConvolutionProblem problem{
      dice.pick(kKinds), dice.pick(kRealTypes), {dice.between(1, 4), channels}, {channels, 1}};
  problem.y = problem.x;
  problem.groups = channels;
  for (int left = dice.one_of({1, 2, 2, 2, 3}); left > 0; --left) {
    const int64_t window = dice.one_of({1, 2, 3, 3, left == 1 ? 13 : 4});
    const int64_t stride = dice.one_of({1, 1, 2, 3});
    const int64_t dilation = dice.one_of({1, 1, 1, 3});
    const int64_t reach = (window - 1) * dilation;
    const int64_t padding = dice.between(0, reach + (left > 1 ? 1 : 0));
    const int64_t size =
        std::max<int64_t>(reach - 2 * padding, 0) + dice.between(1, left == 1 ? 40 : 6);
    problem.x.push_back(size);
    problem.w.push_back(window);
    problem.y.push_back((size + 2 * padding - reach - 1) / stride + 1);
    problem.stride.push_back(stride);
    problem.padding.push_back(padding);
    problem.dilation.push_back(dilation);
  }
  problem.constant_weights = problem.kind != ConvolutionKind::WeightGradient && dice.chance(0.3);
  problem.wide_result =
      problem.kind == ConvolutionKind::Forward && is_half(problem.dtype) && dice.chance(0.5);
  return problem;
}

TEST_P(Depthwise, IsRightInRandomGeometriesAndTypes) {
  const bool native = std::string(GetParam()) == "native";
  const test::Seeds seeds = test::chosen_seeds({.first = 0, .count = native ? 100U : 25U});
  for (std::uint32_t seed = seeds.first; seed < seeds.first + seeds.count && !HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    set_num_threads(static_cast<int>(1 + seed % 3));
    test::Dice dice(seed);
    const ConvolutionProblem problem = random_depthwise(dice);
    ASSERT_TRUE(cpu::depthwise::applies_to(problem)) << to_string(problem);
    check_exactly(cpu::depthwise::plan(problem, cache()), problem);
  }
}

TEST_P(Depthwise, SharesImagesOrLinesAmongThreads) {
  for (const ConvolutionKind kind : kKinds) {
    for (const int64_t images : {1, 3}) {
      const ConvolutionProblem problem =
          problem_of({{images, 40, 45, 37}, {40, 1, 3, 3}, 2, 1}, kind);
      check_all_teams(problem, tolerance(problem.dtype),
                      [&] { return cpu::depthwise::plan(problem, cache()); });
    }
  }
}

TEST_P(Depthwise, AWeightGradientOfAMillionEqualTermsIsAccurate) {
  const ConvolutionProblem problem =
      problem_of({{4, 2, 500, 500}, {2, 1, 1, 3}}, ConvolutionKind::WeightGradient);
  const Case test =
      case_of(problem, [](DType dtype, std::mt19937&) { return as_real(round_to(dtype, 0.1)); });
  EXPECT_LE(relative_error(run(*cpu::depthwise::plan(problem, cache()), test), test.wanted), 1e-5);
}

// The last column of x is in the windows of only the last tap.
TEST_P(Depthwise, AnInfinityReachesOnlyTheTapsThatItIsATermOf) {
  const ConvolutionProblem problem =
      problem_of({{1, 2, 1, 5}, {2, 1, 1, 3}}, ConvolutionKind::WeightGradient);
  Case test = case_of(problem, [](DType, std::mt19937&) { return 1.0; });
  test.b.set(8, std::numeric_limits<double>::infinity());
  const auto call = cpu::without_stray_nans(cpu::depthwise::plan(problem, cache()), problem);
  EXPECT_TRUE(run(*call, test) ==
              array_of(DType::Float32, {3, 3, std::numeric_limits<double>::infinity(), 3, 3, 3}));
}

TEST_P(Depthwise, NoSizeNeedsCodeOfItsOwn) {
  expect_no_late_routines(cache(), [](test::Dice& dice) {
    const Shape x{dice.between(1, 3), 32, dice.between(1, 70), dice.between(1, 70)};
    for (const ConvolutionKind kind : kKinds)
      cpu::depthwise::plan(problem_of({x, {32, 1, 5, 5}, 2, 2}, kind), cache());
  });
}

}  // namespace
}  // namespace weft::testing
