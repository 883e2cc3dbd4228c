// Holds the hard variants to float64.
#include "tests/frontend/ops/conditioning.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/base/check.h"
#include "tests/frontend/ops/support.h"
#include "tests/frontend/ops/table.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using Values = std::vector<double>;

// A nudge may happen to cancel, so several are tried.
constexpr std::uint32_t kNudges = 2;
constexpr double kMostAmplification = 32;

double rounding_tolerance(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x1p-9;
    case DType::BFloat16: return 0x1p-6;
    default: return is_floating_point(dtype) ? 1e-5 : 0;
  }
}

Tensors everything_in(const Outcome& outcome) {
  Tensors all = outcome.results;
  all.insert(all.end(), outcome.gradients.begin(), outcome.gradients.end());
  return all;
}

// With the same inputs in float64. Unless `nudge` is 0, each is moved as by a rounding to float32.
Tensors in_float64(Variant variant, std::uint32_t nudge) {
  Dice dice(nudge);
  for (Input& input : variant.inputs) {
    if (!input.requires_grad) continue;
    for (double& value : input.values) {
      value = as_real(round_to(input.dtype, value));
      if (nudge > 0) value *= 1 + dice.real(-0x1p-24, 0x1p-24);
    }
    input.dtype = DType::Float64;
  }
  return everything_in(attempt(variant));
}

}  // namespace

::testing::AssertionResult is_near_float64(const Variant& variant, const Outcome& outcome) {
  const Interpreting interpreting;
  const Tensors ours = everything_in(outcome);
  const Tensors exact = in_float64(variant, 0);
  if (exact.size() != ours.size()) return ::testing::AssertionFailure() << "float64 is refused";
  std::vector<Tensors> nudged;  // Only made if they are needed.
  for (std::size_t t = 0; t < ours.size(); ++t) {
    if (!exact[t].defined()) continue;
    const DType dtype = ours[t].dtype();
    const Values actual = ours[t].to_vector<double>();
    const Values expected = exact[t].to_vector<double>();
    // The terms of a long sum may cancel. An outlier must not excuse the other elements.
    double least_scale = 1;
    for (const double value : variant.kind == "long" ? expected : Values()) {
      if (std::isfinite(value)) least_scale = std::max(least_scale, std::abs(value));
    }
    Values change;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double wanted = expected.at(i);
      if (actual[i] == as_real(round_to(dtype, wanted))) continue;
      if (std::isnan(actual[i]) && std::isnan(wanted)) continue;
      const double excess = std::abs(actual[i] - wanted) -
                            rounding_tolerance(dtype) * std::max(least_scale, std::abs(wanted));
      if (excess <= 0) continue;
      while (nudged.size() < kNudges) nudged.push_back(in_float64(variant, nudged.size() + 1));
      if (change.empty()) {
        change.resize(actual.size());
        for (const Tensors& other : nudged) {
          const Values moved = other.at(t).to_vector<double>();
          for (std::size_t j = 0; j < change.size(); ++j) {
            change[j] = std::max(change[j], std::abs(moved.at(j) - expected[j]));
          }
        }
      }
      if (excess <= kMostAmplification * change[i]) continue;
      const std::size_t results = outcome.results.size();
      return ::testing::AssertionFailure() << format_text(
                 "element {} of {} {} is {}, but {} in float64, which a nudge moves by {}", i,
                 t < results ? "result" : "gradient", t < results ? t : t - results, actual[i],
                 wanted, change[i]);
    }
  }
  return ::testing::AssertionSuccess();
}

namespace {

TEST_P(Table, HardInputs) {
  const Interpreting interpreting;
  for (const Row* row : rows()) {
    for (const Variant& variant : variants_of(*row)) {
      if (!variant.is_hard()) continue;
      checking(variant, [&] {
        const Outcome outcome = attempt(variant);
        if (!outcome.refusal && !leaves_out(*row, "conditioning")) {
          EXPECT_TRUE(is_near_float64(variant, outcome));
        }
      });
    }
  }
}

}  // namespace
}  // namespace weft::test
