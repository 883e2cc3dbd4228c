// Winograd's convolutions against plain loops in float64.
#include "jit/cpu/products/winograd.h"

#include "tests/jit/cpu/products/cases.h"

namespace weft::testing {
namespace {

using Winograd = ProductTest;
WEFT_ON_EACH_TARGET(Winograd);

TEST_P(Winograd, ConvolvesInEveryDirection) {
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

TEST_P(Winograd, TakesConstantWeightsAndTilesOfEachSize) {
  using cpu::winograd::Split;
  for (const auto& [dtype, side] : std::vector<std::pair<DType, int>>{{DType::Float32, 4},
                                                                      {DType::Float32, 7},
                                                                      {DType::Float16, 4},
                                                                      {DType::BFloat16, 4},
                                                                      {DType::BFloat16, 5},
                                                                      {DType::BFloat16, 6},
                                                                      {DType::BFloat16, 7}}) {
    // The largest tile magnifies errors ten times as much as the smallest, which bfloat16 cannot
    // show.
    const double bound = is_half(dtype) ? tolerance(dtype) : side == 4 ? 3e-6 : 3e-5;
    for (const ConvolutionKind kind : {ConvolutionKind::Forward, ConvolutionKind::DataGradient}) {
      for (const auto& [split, geometry] :
           {std::pair(Split::Tiles, Geometry{{3, 16, 17, 13}, {32, 16, 3, 3}, 1, 2}),
            std::pair(Split::Filters, Geometry{{1, 80, 8, 5}, {80, 80, 3, 3}, 1, 1})}) {
        ConvolutionProblem problem = problem_of(geometry, kind, dtype);
        problem.constant_weights = true;
        ASSERT_TRUE(cpu::winograd::applies_to(problem));
        check_all_teams(problem, bound,
                        [&] { return cpu::winograd::plan(problem, {split, side}, cache()); });
      }
    }
  }
}

TEST_P(Winograd, CompilesNothingOnceAFewSizesHaveVaried) {
  using cpu::winograd::Split;
  for (const ConvolutionKind kind : kKinds) {
    expect_no_late_routines(cache(), [&](test::Dice& dice) {
      const Shape x{dice.between(1, 4), 16, dice.between(1, 60), dice.between(1, 60)};
      ConvolutionProblem problem = problem_of({x, {80, 16, 3, 3}, 1, 1}, kind);
      problem.sizes_vary = true;
      cpu::winograd::plan(problem, {dice.one_of({Split::Tiles, Split::Filters})}, cache());
    });
  }
}

}  // namespace
}  // namespace weft::testing
