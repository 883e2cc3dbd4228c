// Problems to test with, their operands, and checks of a call against plain loops in float64.
#pragma once

#include <cmath>
#include <numeric>
#include <random>

#include "tests/jit/cpu/products/products.h"
#include "tests/kernels/random_products.h"
#include "tests/support/dice.h"
#include "tests/support/differential.h"

namespace weft::testing {

inline constexpr std::array kRealTypes = {DType::Float32, DType::Float32, DType::Float64,
                                          DType::BFloat16, DType::Float16};

// Gives an element of that type.
using Draw = double (*)(DType, std::mt19937&);

// Their sums are exact in any order.
double small_integer(DType dtype, std::mt19937& generator);
double random_value(DType dtype, std::mt19937& generator);

Case case_of(const ConvolutionProblem& p, Draw draw = random_value);
// What lies between the elements of a tensor is NaN.
Case case_of(const MatmulProblem& p, Draw draw = random_value);

// In the L2 norm, over the elements that the result has.
double relative_error(const Array& result, const std::vector<double>& wanted);

// Sums of up to a few thousand products; a half type then rounds once.
inline double tolerance(DType dtype) {
  if (is_half(dtype)) return dtype == DType::BFloat16 ? 0x1p-8 : 0x1p-11;
  return dtype == DType::Float32 ? 1e-6 : 1e-14;
}

template <typename Problem>
void check(const std::shared_ptr<const ProductCall>& call, const Problem& problem) {
  ASSERT_NE(call, nullptr) << to_string(problem);
  const Case test = case_of(problem);
  EXPECT_LE(relative_error(run(*call, test), test.wanted), tolerance(test.dtype))
      << to_string(problem) << " by " << call->name();
}

// Each band finds NaNs in all of `a` that it has not asked for.
Array run_in_bands(const ProductCall& call, const Case& test, const Buffer* packed);

// Packed weights, block kernels, bands and a smaller team change no bit of `result`.
inline void expect_same_bits(const ProductCall& call, const Case& test, const Array& result) {
  const std::unique_ptr<Buffer> packed = call.packing().bytes > 0 ? pack(call, test) : nullptr;
  if (packed) {
    EXPECT_TRUE(run(call, test, false, packed.get()) == result) << "packed, by " << call.name();
  }
  const int threads = get_num_threads();
  set_num_threads(1);
  // An epilogue must meet each element once, when it is final.
  const bool negate = call.block_support().epilogue;
  Array again = run(call, test, /*negate=*/true, packed.get());
  const std::size_t bytes = element_size(test.dtype);
  auto* sign = static_cast<std::uint8_t*>(again.data()) + bytes - 1;
  for (const double wanted : test.wanted) {
    if (negate && !std::isnan(wanted)) *sign ^= 0x80;
    sign += bytes;
  }
  EXPECT_TRUE(again == result) << "alone, by " << call.name();
  set_num_threads(threads);
  if (call.banded() != nullptr) {
    EXPECT_TRUE(run_in_bands(call, test, packed.get()) == result) << "in bands, by " << call.name();
  }
}

// Passes if the algorithm declined the problem.
template <typename Problem>
void check_exactly(const std::shared_ptr<const ProductCall>& call, const Problem& problem) {
  if (call == nullptr) return;
  SCOPED_TRACE(to_string(problem));
  const Case test = case_of(problem, small_integer);
  const Array result = run(*call, test);
  for (int64_t i = 0; i < result.size(); ++i) {
    if (std::isnan(test.wanted[i]) && std::isnan(result.real(i))) continue;
    ASSERT_EQ(result.real(i), as_real(round_to(test.dtype, test.wanted[i])))
        << "element " << i << " by " << call->name();
  }
  if (call->name().starts_with("generated")) expect_same_bits(*call, test, result);
}

// However the work is shared out, the result is right, and does not depend on who does it.
template <typename Problem, typename Plan>
void check_all_teams(const Problem& problem, double tolerance, const Plan& plan) {
  SCOPED_TRACE(to_string(problem));
  const Case test = case_of(problem);
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    const std::shared_ptr<const ProductCall> call = plan();
    ASSERT_NE(call, nullptr);
    const Array result = run(*call, test);
    EXPECT_LE(relative_error(result, test.wanted), tolerance) << call->name();
    expect_same_bits(*call, test, result);
  }
}

// `plan(dice)` plans a problem whose sizes vary.
template <typename Plan>
void expect_no_late_routines(const cpu::KernelCache& cache, const Plan& plan) {
  test::Dice dice(0);
  for (int i = 0; i < 4; ++i) plan(dice);
  const std::size_t routines = cache.routines();
  for (int i = 0; i < 300; ++i) {
    set_num_threads(1 + i % 4);
    plan(dice);
  }
  EXPECT_EQ(cache.routines(), routines);
}

inline std::vector<Geometry> assorted_geometries() {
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
inline std::vector<MatmulProblem> matmuls(const std::vector<std::array<int64_t, 4>>& sizes) {
  std::vector<MatmulProblem> problems;
  for (const auto& [batch, m, n, k] : sizes) {
    for (int flags = 0; flags < 4; ++flags) {
      problems.push_back({DType::Float32, batch, m, n, k, flags % 2 == 1, flags / 2 == 1});
    }
  }
  return problems;
}

// A tensor whose batch dimensions lie in any order, outside or inside the rows of its matrices as
// attention's heads do, and perhaps with gaps.
inline kernels::MatrixStrides random_strides(test::Dice& dice, const Dims& batch, int64_t lines,
                                             int64_t length, bool may_broadcast) {
  kernels::MatrixStrides strides{0, batch};
  std::vector<std::size_t> unplaced(batch.size() + 1);
  std::iota(unplaced.begin(), unplaced.end(), 0);
  for (int64_t stride = length; !unplaced.empty();) {
    const auto chosen = unplaced.begin() + dice.between(0, std::ssize(unplaced) - 1);
    const std::size_t d = *chosen;
    unplaced.erase(chosen);
    stride += dice.one_of({0, 0, 0, 1, 16});
    if (d < batch.size() && may_broadcast && dice.chance(0.2)) {
      strides.batch[d] = 0;
    } else {
      (d < batch.size() ? strides.batch[d] : strides.leading) = stride;
      stride *= d < batch.size() ? batch[d] : lines;
    }
  }
  return strides;
}

inline MatmulProblem random_matmul(test::Dice& dice) {
  constexpr int64_t kMostWork = 400'000;
  const auto size = [&] {
    return dice.chance(0.2) ? 16 * dice.between(1, 9)
                            : dice.between(1, dice.one_of({2, 8, 70, 600}));
  };
  MatmulProblem p{.dtype = dice.pick(kRealTypes)};
  do {
    p.m = size(), p.n = size(), p.k = size();
    p.batch_shape = {dice.one_of({1, 1, 1, 2, 3}), dice.one_of({1, 1, 1, 2, 5, 150})};
    p.batch = p.batch_shape[0] * p.batch_shape[1];
  } while (p.batch * p.m * p.n * p.k > kMostWork);
  p.a_transposed = dice.chance(0.4);
  p.b_transposed = dice.chance(0.5);
  p.constant_weights = dice.chance(0.3);
  p.wide_result = is_half(p.dtype) && dice.chance(0.3);
  if (p.dtype != DType::Float64 && !p.wide_result && dice.chance(0.3)) {
    const DType narrow = dice.one_of({DType::Int8, DType::UInt8, DType::Float16, DType::BFloat16});
    if (element_size(narrow) < element_size(p.dtype)) p.narrow_b = narrow;
  }
  if (dice.chance(0.4)) {
    p.batch_shape = {};
    return p;
  }
  const auto operand = [&](int64_t rows, int64_t columns, bool transposed) {
    if (transposed) std::swap(rows, columns);
    return random_strides(dice, p.batch_shape, rows, columns, /*may_broadcast=*/true);
  };
  p.a_strides = operand(p.m, p.k, p.a_transposed);
  p.b_strides = operand(p.k, p.n, p.b_transposed);
  p.out_strides = random_strides(dice, p.batch_shape, p.m, p.n, /*may_broadcast=*/false);
  return p;
}

// A convolution and a matmul for each seed.
template <typename Plan>
void check_random_problems(std::uint32_t count, const Plan& plan) {
  const test::Seeds seeds = test::chosen_seeds({.first = 0, .count = count});
  std::array<std::uint32_t, 2> taken{};
  for (std::uint32_t i = 0; i < seeds.count && !::testing::Test::HasFailure(); ++i) {
    const std::uint32_t seed = seeds.first + i;
    SCOPED_TRACE(seed);
    set_num_threads(static_cast<int>(1 + seed % 3));
    test::Dice dice(seed);
    const auto check_one = [&](const auto& problem, std::uint32_t& counter) {
      const auto call = plan(problem);
      counter += call != nullptr ? 1 : 0;
      check_exactly(call, problem);
    };
    ConvolutionProblem convolution = test::random_convolution(dice);
    convolution.dtype = dice.pick(kRealTypes);
    convolution.constant_weights =
        convolution.kind != ConvolutionKind::WeightGradient && dice.chance(0.3);
    convolution.wide_result =
        convolution.kind == ConvolutionKind::Forward && is_half(convolution.dtype) && seed % 2 == 0;
    check_one(convolution, taken[0]);
    check_one(random_matmul(dice), taken[1]);
  }
  EXPECT_GT(std::ranges::min(taken), seeds.count / 10);
}

}  // namespace weft::testing
