// Each output of a convolution is accurate relative to its own terms, whatever lies beside them.
#include <cmath>
#include <functional>
#include <limits>

#include "jit/cpu/products/gemm_calls.h"
#include "jit/cpu/products/onednn.h"
#include "jit/cpu/products/stray_nans.h"
#include "jit/cpu/products/winograd.h"
#include "tests/jit/cpu/products/products.h"
#include "tests/support/dice.h"
#include "tests/support/differential.h"

namespace weft::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An element of images or of filters, which both lie as [outer][row][column][channel].
struct Place {
  int64_t outer;
  int64_t row;
  int64_t column;
  int64_t channel;

  friend bool operator==(const Place&, const Place&) = default;
};

class Operand {
 public:
  // Ordinary numbers: of both signs, of one sign, or all the same.
  Operand(const Shape& shape, test::Dice& dice)
      : shape_(shape), dice_(dice), values_(shape.numel()) {
    const double low = dice.one_of({-1.0, -1.0, 0.0, 1.0});
    for (double& value : values_) value = dice.real(low, 1);
  }

  void disturb() {
    const Place one = any_place();
    const Place other = any_place();
    const double large = dice_.one_of({-1.0, 1.0}) * std::pow(10, dice_.real(1, 9));
    const double factor = dice_.one_of({0.0, 0.0, large, 1 / large});
    const double kept = dice_.one_of({0.5, 0.1, 0.01});
    const auto in_box = [&](const Place& at) {
      return (at.row >= one.row) == (at.row <= other.row) && at.column <= one.column;
    };
    switch (dice_.between(0, 9)) {
      case 0: return scale(large, [&](const Place& at) { return at == one; });
      case 1:  // One pixel, or one tap, in all its channels.
        return scale(factor,
                     [&](const Place& at) { return at.row == one.row && at.column == one.column; });
      case 2: return scale(factor, in_box);
      case 3:
        return scale(factor,
                     [&](const Place& at) { return in_box(at) && at.channel <= one.channel; });
      case 4:  // As in a Sobel filter.
        return scale(0, [&](const Place& at) { return at.column == one.column; });
      case 5:  // As in an identity filter.
        return scale(0, [&](const Place& at) {
          return at.row != one.row || at.column != one.column || at.channel % 16 != at.outer % 16;
        });
      case 6: return scale(0, [&](const Place& at) { return at != one; });
      case 7: return scale(0, [&](const Place&) { return !dice_.chance(kept); });
      case 8:
        return scale(factor, [&](const Place& at) { return at.channel % 2 == one.channel % 2; });
      default:
        values_[dice_.between(0, std::ssize(values_) - 1)] =
            dice_.one_of({kInfinity, -kInfinity, std::nan("")});
    }
  }

  // As gradients are once a network has learnt its batch by heart.
  void shrink() {
    scale(1e-18, [](const Place&) { return true; });
  }

  std::vector<double> values(DType dtype) const {
    std::vector<double> rounded = values_;
    for (double& value : rounded) value = as_real(round_to(dtype, value));
    return rounded;
  }

 private:
  Place place_of(int64_t i) const {
    const int64_t pixel = i / shape_[1];
    return {pixel / shape_[3] / shape_[2], pixel / shape_[3] % shape_[2], pixel % shape_[3],
            i % shape_[1]};
  }
  Place any_place() { return place_of(dice_.between(0, std::ssize(values_) - 1)); }

  void scale(double factor, const std::function<bool(const Place&)>& chosen) {
    for (int64_t i = 0; i < std::ssize(values_); ++i) {
      if (chosen(place_of(i))) values_[i] *= factor;
    }
  }

  Shape shape_;
  test::Dice& dice_;
  std::vector<double> values_;
};

// For each channel of the result, whether it has a weight that is not finite. Where that meets
// padding, the term may be left out, or count as a product with 0, which is NaN.
std::vector<bool> has_wild_weight(const ConvolutionProblem& p, const std::vector<double>& b) {
  const bool forward = p.kind == ConvolutionKind::Forward;
  std::vector<bool> wild(p.w[forward ? 0 : 1]);
  for (int64_t i = 0; p.kind != ConvolutionKind::WeightGradient && i < std::ssize(b); ++i) {
    if (!std::isfinite(b[i])) wild[forward ? i / (p.w.numel() / p.w[0]) : i % p.w[1]] = true;
  }
  return wild;
}

struct HardCase {
  ConvolutionProblem problem;
  Case test;
  std::vector<double> terms;     // For each output, the sum of their magnitudes.
  std::vector<bool> may_be_nan;  // For each channel.
};

HardCase hard_case(const ConvolutionProblem& problem, std::vector<double> a,
                   std::vector<double> b) {
  const DType dtype = problem.dtype;
  Case test{dtype, array_of(dtype, a), array_of(dtype, b), convolve(problem, a, b)};
  std::vector<bool> may_be_nan = has_wild_weight(problem, b);
  for (std::vector<double>* values : {&a, &b}) {
    for (double& value : *values) value = std::abs(value);
  }
  return {problem, std::move(test), convolve(problem, a, b), std::move(may_be_nan)};
}

HardCase draw_case(test::Dice& dice) {
  const int64_t channels = dice.one_of({16, 16, 32});
  const bool wide = dice.chance(0.15);  // Several panels.
  const Geometry geometry{
      {dice.between(1, 2), channels, dice.between(3, wide ? 6 : 14), dice.between(3, 14)},
      {wide ? 80 : 16, channels, 3, 3},
      dice.chance(0.1) ? 2 : 1,
      dice.one_of({0, 1, 1, 1, 2, 3})};
  ConvolutionProblem problem =
      problem_of(geometry, dice.pick(kKinds),
                 dice.one_of({DType::Float32, DType::Float32, DType::Float32, DType::BFloat16,
                              DType::BFloat16, DType::Float64}));
  const bool of_weights = problem.kind == ConvolutionKind::WeightGradient;
  problem.constant_weights = !of_weights && dice.chance(0.5);
  Operand a(problem.kind == ConvolutionKind::Forward ? problem.x : problem.y, dice);
  Operand b(of_weights ? problem.x : problem.w, dice);
  const int64_t disturbances = dice.between(1, 3);
  for (int64_t i = 0; i < disturbances; ++i) (dice.chance(0.6) ? a : b).disturb();
  if (disturbances == 1 && dice.chance(0.5)) (dice.chance(0.6) ? a : b).shrink();
  return hard_case(problem, a.values(problem.dtype), b.values(problem.dtype));
}

// As a share of the sum of an output's terms.
double allowed_error(DType dtype, bool winograd) {
  if (dtype == DType::BFloat16) return 0x1p-7;
  if (dtype == DType::Float64) return 0x1p-52 * 64;
  return 0x1p-23 * (winograd ? 4096 : 64);
}

void check_outputs(const ProductCall& call, const HardCase& hard) {
  const auto& [problem, test, terms, may_be_nan] = hard;
  const bool winograd = call.name().find("Winograd") != std::string::npos;
  const bool of_weights = problem.kind == ConvolutionKind::WeightGradient;
  const std::unique_ptr<Buffer> packed = call.packing().bytes > 0 ? pack(call, test) : nullptr;
  const bool negate = call.block_support().epilogue;
  for (const bool plain : {true, false}) {
    if (!plain && !negate && !packed) break;
    const Array result = plain ? run(call, test) : run(call, test, negate, packed.get());
    for (int64_t i = 0; i < result.size(); ++i) {
      const double got = !plain && negate ? -result.real(i) : result.real(i);
      const double wanted = test.wanted[i];
      if (std::isnan(got) && may_be_nan[i % may_be_nan.size()] && !winograd) continue;
      // An infinity beside the one in its own terms may have met padding.
      if (std::isnan(got) && std::isinf(wanted) && of_weights && !winograd) continue;
      const bool right =
          std::isfinite(wanted)
              ? std::abs(got - wanted) <= allowed_error(problem.dtype, winograd) * terms[i]
              : got == wanted || (std::isnan(got) && std::isnan(wanted));
      ASSERT_TRUE(right) << "output " << i << " is " << got << " and not " << wanted
                         << ", with terms of " << terms[i] << ", in " << to_string(problem)
                         << " by " << call.name();
    }
  }
}

class Windows : public ProductTest {
 protected:
  static void check_every_algorithm(const HardCase& hard, int64_t larger_side) {
    using cpu::winograd::Split;
    const ConvolutionProblem& problem = hard.problem;
    std::vector calls = {cpu::without_stray_nans(cpu::plan_onednn(problem), problem),
                         cpu::without_stray_nans(cpu::plan_gemm(problem, cache()), problem)};
    if (cpu::winograd::applies_to(problem)) {
      const int64_t side =
          problem.dtype == DType::BFloat16 && problem.constant_weights ? larger_side : 4;
      for (const Split split : {Split::Tiles, Split::Filters})
        calls.push_back(cpu::winograd::plan(problem, {split, side}, cache()));
    }
    for (const auto& call : calls) {
      if (call != nullptr) check_outputs(*call, hard);
    }
  }
};
WEFT_ON_EACH_TARGET(Windows);

TEST_P(Windows, EachOutputIsAccurateRelativeToItsOwnTerms) {
  const bool native = std::string(GetParam()) == "native";
  const test::Seeds seeds = test::chosen_seeds({.first = 0, .count = native ? 200U : 30U});
  for (std::uint32_t seed = seeds.first; seed < seeds.first + seeds.count && !HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    set_num_threads(static_cast<int>(1 + seed % 3));
    test::Dice dice(seed);
    const HardCase hard = draw_case(dice);
    check_every_algorithm(hard, native ? dice.between(4, 7) : 7);
  }
}

// Somewhere on the way, each is the largest that Winograd's result is still accepted with.
TEST_P(Windows, AnOutlierOfAnySizeSparesTheWindowsThatLackIt) {
  for (const ConvolutionKind kind : kKinds) {
    const ConvolutionProblem problem = problem_of({{1, 16, 12, 12}, {16, 16, 3, 3}, 1, 1}, kind);
    const kernels::OperandSizes sizes = kernels::operand_sizes(problem);
    for (const double outlier : {3e2, 1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 1e38}) {
      std::vector<double> a(sizes[0], 1);
      a[(4 * 12 + 7) * 16 + 3] = static_cast<float>(outlier);
      check_every_algorithm(hard_case(problem, a, std::vector<double>(sizes[1], 0.25)), 4);
    }
  }
}

}  // namespace
}  // namespace weft::testing
