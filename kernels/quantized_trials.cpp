#include "kernels/quantized_trials.h"

#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "kernels/quantized.h"
#include "kernels/trial.h"
#include "kernels/trusted_sum.h"

namespace weft::kernels {
namespace {

void shape_quantized_trial(const Problem& /*problem*/, std::span<TrialOperand> operands) {
  std::mt19937 random;
  for (double& word : operands[QuantizedProblem::kCodes].period) {
    word = static_cast<std::int32_t>(random());
  }
  // Weights are then at most 1, so that no sum overflows float16.
  for (double& scale : operands[QuantizedProblem::kScales].period) scale /= 128;
}

// As tracer/ops/quantized.h specifies it.
double trial_weight(const QuantizedProblem& problem, std::span<const TrialOperand> operands,
                    std::int64_t row, std::int64_t column) {
  constexpr std::int64_t kTile = QuantizedProblem::kRowsInTile;
  const std::int64_t group = row / kTile * problem.groups + column / problem.group_size();
  const std::int64_t place =
      group * problem.words + column % problem.group_size() / problem.codes_in_word();
  const auto word =
      static_cast<std::int32_t>(operands[QuantizedProblem::kCodes][place * kTile + row % kTile]);
  const std::int64_t end_bit = (column % problem.codes_in_word() + 1) * problem.bits;
  const std::int32_t code = word << (32 - end_bit) >> (32 - problem.bits);
  const std::int32_t level = problem.bits == 8 ? code : code * (std::abs(code) + 8);
  return level * operands[QuantizedProblem::kScales][group * kTile + row % kTile];
}

std::vector<Expectation> sum_quantized_sample(const Problem& generic,
                                              std::span<const TrialOperand> operands) {
  constexpr std::int64_t kSamples = 48;
  const QuantizedProblem problem(generic);
  std::vector<Expectation> expected;
  for (const Dims& index : sample_indices(generic.results[0].shape, kSamples)) {
    TrustedSum sum;
    for (std::int64_t i = 0; i < problem.depth(); ++i) {
      const double weight = problem.transposed ? trial_weight(problem, operands, i, index[1])
                                               : trial_weight(problem, operands, index[1], i);
      sum.add(operands[QuantizedProblem::kInput][index[0] * problem.depth() + i] * weight);
    }
    const DType dtype = factor_type(problem.dtype, problem.allow_tf32);
    expected.push_back({0, index, sum.value, sum.tolerance(dtype, sum.value)});
  }
  return expected;
}

}  // namespace

void check_quantized_in_trials(CallKind& kind) {
  kind.shape_trial = shape_quantized_trial;
  kind.expectations = sum_quantized_sample;
}

}  // namespace weft::kernels
