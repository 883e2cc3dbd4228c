#include "kernels/product_sums.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

#include "kernels/trial.h"
#include "kernels/trusted_sum.h"

namespace weft::kernels {
namespace {

// Steps through the elements of an operand.
class Cursor {
 public:
  Cursor(const TrialOperand& operand, std::int64_t offset, std::int64_t stride)
      : period_(operand.period),
        at_(static_cast<std::size_t>(offset) % period_.size()),
        step_(static_cast<std::size_t>(stride) % period_.size()) {}

  double next() {
    const double value = period_[at_];
    at_ += step_;
    if (at_ >= period_.size()) at_ -= period_.size();
    return value;
  }

 private:
  std::span<const double> period_;
  std::size_t at_;
  std::size_t step_;
};

struct Sum : TrustedSum {
  void add_products(Cursor a, Cursor b, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) add(a.next() * b.next());
  }
};

// `terms` is how many an element has, at most.
std::vector<Expectation> sum_sample(DType dtype, const Shape& shape, std::int64_t terms,
                                    const std::function<Sum(const Dims& index)>& sum_at) {
  // This many terms take from 0.03 ms, in long rows, to 0.4 ms for the weight gradient of a single
  // image.
  constexpr std::int64_t kTermsInAll = 1 << 15;
  const std::int64_t count = std::clamp<std::int64_t>(kTermsInAll / terms, 12, 128);
  std::vector<Expectation> expected;
  Sum largest;
  for (const Dims& index : sample_indices(shape, count)) {
    const Sum sum = sum_at(index);
    expected.push_back({0, index, sum.value});
    if (sum.magnitudes > largest.magnitudes) largest = sum;
  }
  // The terms are exact in every type, TF32 included. So a right result is off only by its
  // additions or Winograd's transforms, and by rounding it or a few partial sums to its own type.
  for (Expectation& element : expected) element.tolerance = largest.tolerance(dtype, element.value);
  return expected;
}

class ConvolutionSums {
 public:
  ConvolutionSums(const ConvolutionProblem& problem, std::span<const TrialOperand> operands)
      : problem_(problem),
        operands_(operands),
        a_(operands[0]),
        b_(operands[1]),
        x_(channels_last_tensor(problem.dtype, problem.x)),
        w_(channels_last_tensor(problem.dtype, problem.w)),
        y_(channels_last_tensor(problem.dtype, problem.y)),
        depth_(problem.w[1]),
        filters_(problem.w[0] / problem.groups) {}

  Sum forward(const Dims& y) const {
    Sum sum;
    Dims x = with_outer(y, y[0], y[1] / filters_ * depth_);
    for_each_position(problem_.w, y[1], 0, [&](const Dims& w) {
      if (!find_x(y, w, x)) return;
      sum.add_products({a_, offset_of(x_, x), 1}, {b_, offset_of(w_, w), 1}, depth_);
    });
    if (problem_.tail.bias) sum.add(operands_[2][y[1]]);
    if (problem_.tail.residual) sum.add(operands_[3][offset_of(y_, y)]);
    if (problem_.tail.relu && sum.value < 0) sum.value = 0;
    return sum;
  }

  Sum data_gradient(const Dims& x) const {
    Sum sum;
    Dims y = with_outer(x, x[0], x[1] / depth_ * filters_);
    for_each_position(problem_.w, y[1], x[1] % depth_, [&](const Dims& w) {
      if (!find_y(x, w, y)) return;
      sum.add_products({a_, offset_of(y_, y), 1}, {b_, offset_of(w_, w), w_.strides[0]}, filters_);
    });
    return sum;
  }

  Sum weight_gradient(const Dims& w) const {
    Sum sum;
    Dims x = with_outer(w, 0, w[0] / filters_ * depth_ + w[1]);
    for_each_position(problem_.y, 0, w[0], [&](const Dims& y) {
      if (!find_x(y, w, x)) return;
      sum.add_products({a_, offset_of(y_, y), y_.strides[0]}, {b_, offset_of(x_, x), x_.strides[0]},
                       problem_.x[0]);
    });
    return sum;
  }

 private:
  static Dims with_outer(Dims index, std::int64_t first, std::int64_t second) {
    index[0] = first;
    index[1] = second;
    return index;
  }

  // Visits each index into `shape` that starts with `first` and `second`.
  static void for_each_position(const Shape& shape, std::int64_t first, std::int64_t second,
                                const auto& visit) {
    Dims index = {first, second};
    while (index.size() < shape.size()) index.push_back(0);
    std::size_t d = 0;
    do {
      visit(index);
      for (d = shape.size() - 1; d >= 2 && ++index[d] == shape[d]; --d) index[d] = 0;
    } while (d >= 2);
  }

  // Each sets the spatial part of its last argument, and says whether that is inside its tensor.
  bool find_x(const Dims& y, const Dims& w, Dims& x) const {
    for (std::size_t d = 2; d < x.size(); ++d) {
      x[d] = y[d] * problem_.stride[d - 2] + reach(w, d);
      if (x[d] < 0 || x[d] >= problem_.x[d]) return false;
    }
    return true;
  }
  bool find_y(const Dims& x, const Dims& w, Dims& y) const {
    for (std::size_t d = 2; d < y.size(); ++d) {
      const std::int64_t start = x[d] - reach(w, d);
      y[d] = start / problem_.stride[d - 2];
      if (start < 0 || start % problem_.stride[d - 2] != 0 || y[d] >= problem_.y[d]) return false;
    }
    return true;
  }
  std::int64_t reach(const Dims& w, std::size_t d) const {
    return w[d] * problem_.dilation[d - 2] - problem_.padding[d - 2];
  }

  const ConvolutionProblem& problem_;
  std::span<const TrialOperand> operands_;
  const TrialOperand& a_;
  const TrialOperand& b_;
  Strided x_;
  Strided w_;
  Strided y_;
  std::int64_t depth_;    // The channels of a group,
  std::int64_t filters_;  // and its filters.
};

}  // namespace

std::vector<Expectation> sum_matmul_sample(const Problem& problem,
                                           std::span<const TrialOperand> operands) {
  const Strided& a = problem.operands[0];
  const Strided& b = problem.operands[1];
  const Strided& out = problem.results[0];
  const std::size_t column = out.shape.size() - 1;
  const std::size_t row = column - 1;
  return sum_sample(out.dtype, out.shape, a.shape[column], [&](const Dims& index) {
    const std::int64_t a_first = offset_of(a, index) - index[column] * a.strides[column];
    const std::int64_t b_first = offset_of(b, index) - index[row] * b.strides[row];
    Sum sum;
    sum.add_products({operands[0], a_first, a.strides[column]},
                     {operands[1], b_first, b.strides[row]}, a.shape[column]);
    if (problem.tail.bias) sum.add(operands[2][index[column]]);
    return sum;
  });
}

std::vector<Expectation> sum_convolution_sample(const ConvolutionProblem& problem,
                                                std::span<const TrialOperand> operands) {
  constexpr std::array kSums = {&ConvolutionSums::forward, &ConvolutionSums::data_gradient,
                                &ConvolutionSums::weight_gradient};
  const ConvolutionSums sums(problem, operands);
  const Shape& shape = problem.*shapes_of(problem.kind)[2];
  const std::int64_t products = problem.y.numel() * (problem.w.numel() / problem.w[0]);
  return sum_sample(problem.result_type(), shape, products / shape.numel() + 1,
                    [&](const Dims& index) {
                      return (sums.*kSums.at(static_cast<std::size_t>(problem.kind)))(index);
                    });
}

}  // namespace weft::kernels
