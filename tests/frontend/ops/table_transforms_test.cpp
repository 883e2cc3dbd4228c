// Drives every row as written: derivatives against finite differences, and vmap against a loop.
#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>

#include "tests/frontend/ops/support.h"
#include "tests/frontend/ops/table.h"

namespace weft::test {
namespace {

using enum DType;

constexpr double kStep = 1e-6;

bool is_differentiable(const Variant& variant) {
  return std::ranges::any_of(call(*variant.row, make_tensors(variant)), &Tensor::requires_grad);
}

// Calls `check` with each row that has a derivative, in float64, on the interpreter.
void check_derivatives(const std::vector<const Row*>& rows,
                       const std::function<void(const Variant&)>& check) {
  const Interpreting interpreting;
  for (const Row* row : rows) {
    if (row->refusal || row->dtype != Float64 || leaves_out(*row, "differences")) continue;
    const Variant variant = as_written(*row, Float64);
    checking(variant, [&] {
      if (is_differentiable(variant)) check(variant);
    });
  }
}

// A scalar that depends on each element in its own way, and not linearly, so that the gradient
// which enters the op is itself a function of the inputs.
Tensor summarize(const Tensors& results) {
  Tensor total;
  double phase = 0.5;
  for (const Tensor& y : results) {
    if (!y.is_floating_point()) continue;
    std::vector<double> weights(y.numel());
    for (double& weight : weights) weight = std::cos(phase++);
    const Tensor part =
        (y * (from_host(weights.data(), y.shape(), Float64, like(y)) + y / 16)).sum();
    total = total.defined() ? total + part : part;
  }
  return total;
}

// With respect to the inputs that take one, in order. Zeros for one that `y` does not depend on.
Tensors gradients(const Tensor& y, Tensors variables) {
  std::erase_if(variables, [](const Tensor& x) { return !x.requires_grad(); });
  Tensors result(variables.size());
  if (y.requires_grad()) {
    result = autograd::grad({y}, variables, {.create_graph = true, .allow_unused = true});
  }
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (!result[i].defined()) result[i] = zeros_like(variables[i]);
  }
  return result;
}

Tensors row_gradients(const Row& row, const Tensors& inputs) {
  return gradients(summarize(call(row, inputs)), inputs);
}

// Moves each element of a small input, and a dozen of a larger one.
void expect_finite_differences(Variant point,
                               const std::function<Tensor(const Tensors&)>& function) {
  constexpr std::size_t kMaxMoved = 12;
  const Tensors inputs = make_tensors(point);
  const Tensor value = function(inputs);
  const Tensors analytic = gradients(value, inputs);
  // The difference loses the digits of the value that the step does not reach.
  const double noise = 1e-7 + 1e-9 * std::abs(value.item<double>());
  std::size_t variable = 0;
  for (Input& input : point.inputs) {
    if (!input.requires_grad) continue;
    const std::vector<double> slopes = analytic[variable].to_vector<double>();
    const std::size_t count = std::min(slopes.size(), kMaxMoved);
    for (std::size_t k = 0; k < count; ++k) {
      const std::size_t i = k * slopes.size() / count;
      const double center = input.values[i];
      const auto at = [&](double moved) {
        input.values[i] = moved;
        return function(make_tensors(point)).item<double>();
      };
      const double numeric = (at(center + kStep) - at(center - kStep)) / (2 * kStep);
      input.values[i] = center;
      ASSERT_NEAR(slopes[i], numeric, noise * std::max(std::abs(numeric), 1.0))
          << "variable " << variable << ", element " << i;
    }
    ++variable;
  }
}

TEST_P(Table, FirstDerivatives) {
  check_derivatives(rows(), [](const Variant& variant) {
    expect_finite_differences(variant,
                              [&](const Tensors& x) { return summarize(call(*variant.row, x)); });
  });
}

TEST_P(Table, SecondDerivatives) {
  check_derivatives(rows(), [](const Variant& variant) {
    expect_finite_differences(
        variant, [&](const Tensors& x) { return summarize(row_gradients(*variant.row, x)); });
  });
}

TEST_P(Table, ForwardDerivatives) {
  check_derivatives(rows(), [](const Variant& variant) {
    const Tensors inputs = make_tensors(variant);
    const auto moved = [&](const Tensor& distance) {
      Tensors point = inputs;
      double phase = 0;
      for (Tensor& x : point) {
        if (x.requires_grad()) x = x + distance * cos(x * 3 + ++phase);
      }
      Tensors results = call(*variant.row, point);
      std::erase_if(results, [](const Tensor& y) { return !y.requires_grad(); });
      return results;
    };
    const auto real = [](double value) { return tensor(value, {.dtype = Float64}); };
    const Tensors after = moved(real(kStep));
    const Tensors before = moved(real(-kStep));
    const Tensors slopes = jvp(moved, real(0), real(1)).second;
    for (std::size_t i = 0; i < after.size(); ++i) {
      const Tensor numeric = (after[i] - before[i]) / (2 * kStep);
      EXPECT_TRUE(has_values(slopes[i], numeric.to_vector<double>(), 1e-7)) << "result " << i;
    }
  });
}

// Relative to the largest, for a drawn row: its sums may cancel, which a written one avoids.
void expect_gradients_in(DType dtype, const Variant& exact, const Tensors& actual,
                         double tolerance) {
  const Tensors expected = row_gradients(*exact.row, make_tensors(exact));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> values = expected[i].to_vector<double>();
    double scale = 1;
    if (exact.row->expected.empty()) {
      for (const double value : values) scale = std::max(scale, std::abs(value));
    }
    EXPECT_EQ(actual[i].dtype(), dtype);
    EXPECT_TRUE(has_values(actual[i], values, tolerance * scale)) << dtype << ", gradient " << i;
  }
}

TEST_P(Table, DerivativesInLowerPrecision) {
  check_derivatives(rows(), [](const Variant& exact) {
    const Row& row = *exact.row;
    for (const auto& [dtype, tolerance] : {std::pair(Float32, 1e-5), std::pair(Float16, 0x1p-7)}) {
      if (dtype == Float16 && (leaves_out(row, "half") || leaves_out(row, "float16"))) continue;
      // The draws of a random op depend on its type.
      if (row.is_random && row.expected.empty()) continue;
      const Tensors actual = row_gradients(row, make_tensors(as_written(row, dtype)));
      expect_gradients_in(dtype, exact, actual, tolerance);
    }
  });
}

constexpr int kExamples = 3;

// Another valid value of the input, for each example of a batch.
std::vector<double> varied(const Row& row, DType dtype, std::size_t position, int example) {
  Input input = as_written(row, dtype, example).inputs[position];
  std::vector<double>& values = input.values;
  if (row.inputs[position].range || values.empty()) return values;
  if (is_floating_point(input.dtype)) {
    for (double& value : values) value *= 1 + example / 8.0;
  } else if (input.shape.empty()) {
    values[0] = std::max(values[0] - example, 0.0);
  } else {
    std::ranges::rotate(values, values.begin() + example % std::ssize(values));
  }
  return values;
}

// A row with some of its inputs stacked: `mapped` has a bit for each.
class Batch {
 public:
  Batch(const Row& row, unsigned mapped, DType real)
      : variant(as_written(row, row.dtype == Float64 ? real : row.dtype)), mapped_(mapped) {
    for (std::size_t i = 0; i < variant.inputs.size(); ++i) {
      if (!is_mapped(i)) continue;
      Input& input = variant.inputs[i];
      Shape stacked{kExamples};
      std::ranges::copy(input.shape, std::back_inserter(stacked));
      input.shape = stacked;
      input.values.clear();
      for (int example = 0; example < kExamples; ++example) {
        std::ranges::copy(varied(row, input.dtype, i, example), std::back_inserter(input.values));
      }
    }
    inputs_ = make_tensors(variant);
  }

  void run_vmap() {
    const auto one = [&](const Tensors& examples) {
      return call_with([&](std::size_t i) { return examples[i]; });
    };
    Tensors chosen(inputs_.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (is_mapped(i)) chosen[i] = inputs_[i];
    }
    results_ = vmap(one, {.randomness = Randomness::Same})(chosen);
    slopes_ = gradients_of(results_);
  }

  // In values and in gradients.
  void expect_same_as_loop(double tolerance) const {
    const Interpreting interpreting;
    Tensors stacked;
    for (const Tensor& result : results_) stacked.push_back(zeros_like(result));
    for (int example = 0; example < kExamples; ++example) {
      const Tensors ys = call_with([&](std::size_t i) { return inputs_[i][example]; });
      ASSERT_EQ(ys.size(), stacked.size());
      for (std::size_t i = 0; i < ys.size(); ++i) {
        ASSERT_EQ(ys[i].shape(), stacked[i][example].shape());
        ASSERT_EQ(ys[i].dtype(), stacked[i].dtype());
        stacked[i][example].copy_(ys[i]);
      }
    }
    const Tensors actual = results_of(results_, slopes_);
    const Tensors expected = results_of(stacked, gradients_of(stacked));
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(has_values(actual[i], expected[i].to_vector<double>(), tolerance))
          << "mapped inputs " << mapped_ << ", tensor " << i;
    }
  }

  Variant variant;

 private:
  bool is_mapped(std::size_t i) const { return (mapped_ >> i & 1) != 0; }

  Tensors call_with(const std::function<Tensor(std::size_t)>& example) const {
    Tensors x = inputs_;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (is_mapped(i)) x[i] = example(i);
    }
    return call(*variant.row, x);
  }

  Tensors gradients_of(const Tensors& results) const {
    if (std::ranges::none_of(results, &Tensor::requires_grad)) return {};
    return gradients(summarize(results), inputs_);
  }

  unsigned mapped_;
  Tensors inputs_;
  Tensors results_;
  Tensors slopes_;
};

bool can_be_mapped(const Row& row) {
  return !row.refusal && !row.inputs.empty() && !leaves_out(row, "vmap");
}

TEST_P(Table, VmapOfEachSetOfInputs) {
  // With more inputs than this, only each alone and all together.
  constexpr std::size_t kMaxForEverySet = 7;
  const Interpreting interpreting;
  for (const Row* row : rows()) {
    if (!can_be_mapped(*row)) continue;
    const unsigned all = (1U << row->inputs.size()) - 1;
    for (unsigned mapped = 1; mapped <= all; ++mapped) {
      if (row->inputs.size() > kMaxForEverySet && !std::has_single_bit(mapped) && mapped != all) {
        continue;
      }
      Batch batch(*row, mapped, Float64);
      checking(batch.variant, [&] {
        jit([&] { batch.run_vmap(); })();
        batch.expect_same_as_loop(1e-12);
      });
    }
  }
}

TEST_P(Table, VmapCompiled) {
  std::vector<Batch> batches;
  for (const Row* row : leading(rows())) {
    if (can_be_mapped(*row)) batches.emplace_back(*row, ~0U, Float32);
  }
  in_few_programs(batches.size(), [&](std::size_t i) {
    checking(batches[i].variant, [&] { batches[i].run_vmap(); });
  });
  for (const Batch& batch : batches) {
    checking(batch.variant, [&] { batch.expect_same_as_loop(1e-4); });
  }
}

}  // namespace
}  // namespace weft::test
