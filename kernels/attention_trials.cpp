#include "kernels/attention_trials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "kernels/attention.h"
#include "kernels/trial.h"
#include "kernels/trusted_sum.h"
#include "runtime/types/number.h"

namespace weft::kernels {
namespace {

using AttentionTensor = AttentionProblem::Tensor;

// Batch, head, and position along the length.
using RowIndex = std::array<std::int64_t, 3>;

std::int64_t start_of(const AttentionTensor& tensor, const RowIndex& row) {
  return row[0] * tensor.strides[0] + row[1] * tensor.strides[1] + row[2] * tensor.strides[2];
}

// The first, the last, and one that depends on `seed`.
std::set<std::int64_t> some_of(std::int64_t count, std::int64_t seed) {
  return {0, count - 1, (seed * 37 + 11) % count};
}

// Each has a second one that shares its keys, so that the keys' gradients are sums.
std::set<RowIndex> sampled_queries(const AttentionProblem& problem) {
  constexpr std::int64_t kTermsInAll = 1 << 21;
  const std::int64_t terms = problem.keys() * (problem.features() + problem.value_features());
  const std::int64_t group = problem.group();
  std::set<RowIndex> rows;
  for (const Dims& index : sample_indices({problem.batch(), problem.heads(), problem.queries()},
                                          std::clamp<std::int64_t>(kTermsInAll / terms, 3, 16))) {
    rows.insert({index[0], index[1], index[2]});
    rows.insert({index[0], index[1] / group * group + (index[1] + 1) % group,
                 (index[2] + problem.queries() / 3) % problem.queries()});
  }
  return rows;
}

// Whether the backward op's rows can be given values one by one. Those of a broadcast cannot.
bool has_separate_rows(const AttentionProblem& problem) {
  const auto is_separate = [](const std::optional<AttentionTensor>& tensor) {
    for (std::size_t dim = 0; tensor && dim < tensor->shape.size(); ++dim) {
      if (tensor->shape[dim] > 1 && tensor->strides[dim] == 0) return false;
    }
    return true;
  };
  return is_separate(problem.output) && is_separate(problem.logsumexp) &&
         is_separate(problem.peak) && is_separate(problem.remainder) &&
         is_separate(problem.output_gradient);
}

// The definition, for one query.
class AttendingQuery {
 public:
  AttendingQuery(const AttentionProblem& problem, std::span<const TrialOperand> operands,
                 const RowIndex& row)
      : index(row),
        weights(static_cast<std::size_t>(problem.keys())),
        output(static_cast<std::size_t>(problem.value_features())),
        problem_(problem),
        operands_(operands),
        scale_(operands[problem.scale.position][0]) {
    weigh();
    for (std::int64_t key = 0; key < problem.keys(); ++key) {
      if (weights[key] == 0) continue;
      for (std::int64_t i = 0; i < problem.value_features(); ++i) {
        output[i].add(weights[key] * element(problem.value, key_row(key), i));
      }
    }
  }

  RowIndex key_row(std::int64_t key) const { return {index[0], index[1] / problem_.group(), key}; }

  double element(const AttentionTensor& tensor, const RowIndex& row, std::int64_t column) const {
    return operands_[tensor.position][start_of(tensor, row) + column * tensor.strides[3]];
  }

  // `gradient` is the output's.
  void differentiate(std::span<const double> gradient) {
    output_gradient.assign(gradient.begin(), gradient.end());
    TrustedSum mean;
    for (std::size_t i = 0; i < gradient.size(); ++i) mean.add(gradient[i] * output[i].value);
    for (std::int64_t key = 0; key < problem_.keys(); ++key) {
      double of_weight = 0;
      for (std::int64_t i = 0; weights[key] != 0 && i < problem_.value_features(); ++i) {
        of_weight += gradient[i] * element(problem_.value, key_row(key), i);
      }
      const double factor = scale_ * weights[key];
      product_gradients.push_back(factor * (of_weight - mean.value));
      // A call may take the mean from the rounded output.
      gradient_sizes.push_back(std::abs(product_gradients.back()) +
                               factor * std::sqrt(mean.squares));
    }
  }

  RowIndex index;
  double peak = 0;
  double log_total = 0;
  std::vector<double> weights;
  std::vector<TrustedSum> output;
  // After differentiate().
  std::vector<double> output_gradient;
  std::vector<double> product_gradients;
  std::vector<double> gradient_sizes;

 private:
  static constexpr double kHidden = -std::numeric_limits<double>::infinity();

  double score(std::int64_t key) const {
    if (problem_.is_causal && key > index[2]) return kHidden;
    const double mask = problem_.mask ? element(*problem_.mask, index, key) : 0;
    const bool selects = problem_.mask && problem_.mask->dtype == DType::Bool;
    if (selects && mask == 0) return kHidden;
    double product = 0;
    for (std::int64_t i = 0; i < problem_.features(); ++i) {
      product += element(problem_.query, index, i) * element(problem_.key, key_row(key), i);
    }
    return product * scale_ + (selects ? 0 : mask);
  }

  void weigh() {
    for (std::int64_t key = 0; key < problem_.keys(); ++key) weights[key] = score(key);
    const double highest = std::ranges::max(weights);
    if (highest == kHidden) {
      std::ranges::fill(weights, 0);
      return;
    }
    peak = highest;
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - peak);
    for (double& weight : weights) weight /= total;
    log_total = std::log(total);
  }

  const AttentionProblem& problem_;
  std::span<const TrialOperand> operands_;
  double scale_;
};

double logsumexp_of(const AttentionProblem& problem, const AttendingQuery& query) {
  return query.log_total + (problem.peak ? 0 : query.peak);
}

void shape_backward_trial(const AttentionProblem& problem, std::span<TrialOperand> operands) {
  const TrialOperand random_gradient = operands[problem.output_gradient.position];
  operands[problem.output_gradient.position].period = {0};
  // Far above the other queries' scores, so that no weight of theirs overflows.
  operands[problem.logsumexp.position].period = {16};
  const auto patch = [&](const AttentionTensor& tensor, const RowIndex& row,
                         std::vector<double> values) {
    operands[tensor.position].patches.push_back({start_of(tensor, row), std::move(values)});
  };
  for (const RowIndex& row : sampled_queries(problem)) {
    const AttendingQuery query(problem, operands, row);
    std::vector<double> gradient;
    std::vector<double> output;
    std::vector<double> remainder;
    for (const TrustedSum& exact : query.output) {
      gradient.push_back(
          random_gradient[start_of(problem.output_gradient, row) + std::ssize(gradient)]);
      output.push_back(as_real(round_to(problem.dtype(), exact.value)));
      remainder.push_back(exact.value - output.back());
    }
    patch(problem.output_gradient, row, gradient);
    patch(problem.output, row, output);
    patch(problem.logsumexp, row, {logsumexp_of(problem, query)});
    if (problem.peak) patch(*problem.peak, row, {query.peak});
    if (problem.remainder) patch(*problem.remainder, row, remainder);
  }
}

void shape_attention_trial(const Problem& generic, std::span<TrialOperand> operands) {
  const AttentionProblem problem(generic);
  // A trial's elements have a variance of 1/3, so this gives scores one of about 1.
  operands[problem.scale.position].period = {static_cast<float>(3 / std::sqrt(problem.features()))};
  if (problem.dropout) operands[*problem.dropout].period = {0};
  if (problem.direction == AttentionDirection::Backward && has_separate_rows(problem)) {
    shape_backward_trial(problem, operands);
  }
}

class AttentionSample {
 public:
  AttentionSample(const AttentionProblem& problem, std::span<const TrialOperand> operands)
      : problem_(problem) {
    for (const RowIndex& row : sampled_queries(problem)) {
      queries_.emplace_back(problem, operands, row);
    }
    if (problem.direction == AttentionDirection::Forward) {
      for (const AttendingQuery& query : queries_) expect_forward(query);
      return;
    }
    const auto& gradients = operands[problem.output_gradient.position].patches;
    for (std::size_t i = 0; i < queries_.size(); ++i) {
      queries_[i].differentiate(gradients.at(i).values);
    }
    for (const AttendingQuery& query : queries_) {
      expect_query_gradient(query);
      const auto heaviest = std::ranges::max_element(query.weights) - query.weights.begin();
      for (const std::int64_t key : {std::int64_t{heaviest}, problem.keys() - 1}) {
        expect_key_gradients(query.key_row(key));
      }
    }
  }

  std::vector<Expectation> expected;

 private:
  void expect(const AttentionTensor& result, const RowIndex& row, std::int64_t column,
              const TrustedSum& sum) {
    const DType dtype = factor_type(problem_.dtype(), problem_.allow_tf32);
    // Small factors are subnormal in float16, where each is off by up to half of 2^-24.
    const double subnormal = dtype == DType::Float16 ? 0x1p-23 * std::sqrt(problem_.keys()) : 0;
    expected.push_back({result.position,
                        {row[0], row[1], row[2], column},
                        sum.value,
                        sum.tolerance(dtype, sum.value) + subnormal});
  }

  void expect_forward(const AttendingQuery& query) {
    const auto& [batch, head, position] = query.index;
    for (const std::int64_t i : some_of(problem_.value_features(), position)) {
      expect(problem_.output, query.index, i, query.output[i]);
    }
    // A call may add up weights that it has rounded.
    const double tolerance =
        std::max(epsilon_of(problem_.dtype()), 1024 * epsilon_of(problem_.logsumexp.dtype));
    const Dims index = {batch, head, position};
    expected.push_back(
        {problem_.logsumexp.position, index, logsumexp_of(problem_, query), tolerance});
    if (problem_.peak) expected.push_back({problem_.peak->position, index, query.peak, tolerance});
  }

  void expect_query_gradient(const AttendingQuery& query) {
    for (const std::int64_t i : some_of(problem_.features(), query.index[2])) {
      TrustedSum sum;
      for (std::int64_t key = 0; key < problem_.keys(); ++key) {
        const double factor = query.element(problem_.key, query.key_row(key), i);
        sum.add(query.product_gradients[key] * factor,
                query.gradient_sizes[key] * std::abs(factor));
      }
      expect(problem_.query_gradient, query.index, i, sum);
    }
  }

  void expect_key_gradients(const RowIndex& row) {
    const std::int64_t key = row[2];
    const std::int64_t feature = (key * 5 + std::ssize(expected)) % problem_.features();
    const std::int64_t value_feature = (key * 5 + std::ssize(expected)) % problem_.value_features();
    TrustedSum of_key;
    TrustedSum of_value;
    for (const AttendingQuery& query : queries_) {
      if (query.key_row(key) != row) continue;
      const double factor = query.element(problem_.query, query.index, feature);
      of_key.add(query.product_gradients[key] * factor,
                 query.gradient_sizes[key] * std::abs(factor));
      of_value.add(query.weights[key] * query.output_gradient[value_feature]);
    }
    expect(problem_.key_gradient, row, feature, of_key);
    expect(problem_.value_gradient, row, value_feature, of_value);
  }

  const AttentionProblem& problem_;
  std::vector<AttendingQuery> queries_;
};

}  // namespace

void check_attention_in_trials(CallKind& kind) {
  kind.shape_trial = shape_attention_trial;
  kind.expectations = [](const Problem& generic, std::span<const TrialOperand> operands) {
    const AttentionProblem problem(generic);
    if (problem.direction == AttentionDirection::Backward && !has_separate_rows(problem)) {
      return std::vector<Expectation>();
    }
    return AttentionSample(problem, operands).expected;
  };
}

}  // namespace weft::kernels
