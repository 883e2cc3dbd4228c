// Drives every sample: values in each real type, first and second derivatives, and batching.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "frontend/dispatch.h"
#include "tests/ops/samples.h"
#include "tests/ops/support.h"
#include "tracer/op_table.h"

namespace weft::test {

Tensors apply_op(const std::string& op, const Tensors& inputs, const ir::Attributes& attributes) {
  const std::vector<dispatch::Operand> operands(inputs.begin(), inputs.end());
  return dispatch::apply_all(ir::find_op(op), operands, attributes);
}

// How GoogleTest shows a parameter.
void PrintTo(const OpSample& sample, std::ostream* out) { *out << sample.op; }  // NOLINT

namespace {

OpSamples all_samples() {
  OpSamples samples;
  for (const OpSamples& part :
       {elementwise_samples(), structure_samples(), network_samples(), primitive_samples()}) {
    samples.insert(samples.end(), part.begin(), part.end());
  }
  return samples;
}

bool is_real(const Data& data) { return data.dtype == DType::Float64; }

bool is_differentiable(const OpSample& sample) {
  return is_real(sample.expected) && std::ranges::any_of(sample.inputs, is_real) &&
         !sample.constant;
}

OpSamples differentiable_samples() {
  OpSamples samples = all_samples();
  std::erase_if(samples, [](const OpSample& sample) { return !is_differentiable(sample); });
  return samples;
}

OpSamples samples_with_inputs() {
  OpSamples samples = all_samples();
  std::erase_if(samples, [](const OpSample& sample) { return sample.inputs.empty(); });
  return samples;
}

Tensors make_inputs(const std::vector<Data>& inputs, DType real, Device device = {}) {
  Tensors tensors;
  for (const Data& data : inputs) {
    tensors.push_back(from_host(data.values.data(), data.shape, DType::Float64,
                                {.dtype = is_real(data) ? real : data.dtype,
                                 .device = device,
                                 .requires_grad = is_real(data)}));
  }
  return tensors;
}

Tensor run(const OpSample& sample, const Tensors& inputs) {
  manual_seed(0);
  return sample.call(inputs);
}

// A few units in the last place.
double tolerance(DType dtype) {
  switch (dtype) {
    case DType::Float64: return 1e-14;
    case DType::Float32: return 1e-6;
    case DType::Float16: return 0x1p-9;
    case DType::BFloat16: return 0x1p-6;
    default: return 0;
  }
}

void expect_result(const OpSample& sample, const Tensor& result, DType real) {
  const DType dtype = is_real(sample.expected) ? real : sample.expected.dtype;
  EXPECT_EQ(result.dtype(), dtype);
  EXPECT_EQ(result.shape(), sample.expected.shape);
  EXPECT_TRUE(has_values(result, sample.expected.values, tolerance(dtype))) << "in " << real;
  EXPECT_EQ(result.requires_grad(), is_differentiable(sample));
}

// A scalar that depends on each element in its own way, and not linearly, so that the gradient
// which enters the op is itself a function of the inputs.
Tensor summarize(const Tensor& y) {
  const Tensor weights =
      cos(arange(y.numel(), {.dtype = y.dtype(), .device = y.device()}) + 0.5).reshape(y.shape());
  return (weights * y + y * y / 16).sum();
}

// With respect to the real inputs, in order. Zeros for one that `y` does not depend on.
Tensors gradients(const Tensor& y, const Tensors& inputs) {
  Tensors variables = inputs;
  std::erase_if(variables, [](const Tensor& x) { return !x.is_floating_point(); });
  Tensors result(variables.size());
  if (y.requires_grad()) {
    result = autograd::grad({y}, variables, {.create_graph = true, .allow_unused = true});
  }
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (!result[i].defined()) result[i] = zeros_like(variables[i]);
  }
  return result;
}

Tensors sample_gradients(const OpSample& sample, const Tensors& inputs) {
  return gradients(summarize(run(sample, inputs)), inputs);
}

void expect_finite_differences(std::vector<Data> point,
                               const std::function<Tensor(const Tensors&)>& function) {
  constexpr double kStep = 1e-6;
  const Tensors inputs = make_inputs(point, DType::Float64);
  const Tensor value = function(inputs);
  const Tensors analytic = gradients(value, inputs);
  // The difference loses the digits of the value that the step does not reach.
  const double noise = 1e-7 + 1e-9 * std::abs(value.item<double>());
  std::size_t variable = 0;
  for (Data& data : point) {
    if (!is_real(data)) continue;
    std::vector<double> numeric;
    for (double& element : data.values) {
      const double center = element;
      const auto at = [&](double moved) {
        element = moved;
        return function(make_inputs(point, DType::Float64)).item<double>();
      };
      numeric.push_back((at(center + kStep) - at(center - kStep)) / (2 * kStep));
      element = center;
    }
    EXPECT_TRUE(has_values(analytic[variable], numeric, noise)) << "variable " << variable;
    ++variable;
  }
}

// Half types are for the public ops; these are handed wide operands.
bool takes_half_types(const OpSample& sample) {
  return sample.op != "normalize_batch" && sample.op != "prim.moments";
}

TEST(OpTable, EveryOpHasASampleAndAUniqueName) {
  const OpSamples samples = all_samples();
  for (const ir::Op& op : ir::all_ops()) {
    EXPECT_GT(std::ranges::count(samples, op.op_type_name, &OpSample::op), 0) << op.op_type_name;
    EXPECT_EQ(&ir::find_op(op.op_type_name), &op) << op.op_type_name;
  }
}

TEST(OpTable, EveryPrimitiveHasASample) {
  const OpSamples samples = primitive_samples();
  for (int i = 0; i <= static_cast<int>(ir::Primitive::Check); ++i) {
    const std::string& name = ir::primitive_op(static_cast<ir::Primitive>(i)).op_type_name;
    EXPECT_GT(std::ranges::count(samples, name, &OpSample::op), 0) << name;
  }
}

using OpValues = ::testing::TestWithParam<OpSample>;

TEST_P(OpValues, Interpreted) {
  const Interpreting interpreting;
  const OpSample& sample = GetParam();
  for (const DType real : {DType::Float64, DType::Float32, DType::Float16, DType::BFloat16}) {
    if (is_half(real) && !takes_half_types(sample)) continue;
    expect_result(sample, run(sample, make_inputs(sample.inputs, real)), real);
  }
}

TEST_P(OpValues, Compiled) {
  const OpSample& sample = GetParam();
  const Tensors inputs = make_inputs(sample.inputs, DType::Float32);
  expect_result(sample, run(sample, inputs), DType::Float32);
  expect_result(sample, jit(run)(sample, inputs), DType::Float32);
}

using OpDerivatives = ::testing::TestWithParam<OpSample>;

TEST_P(OpDerivatives, First) {
  const Interpreting interpreting;
  const OpSample& sample = GetParam();
  expect_finite_differences(sample.inputs,
                            [&](const Tensors& x) { return summarize(run(sample, x)); });
}

TEST_P(OpDerivatives, Second) {
  const Interpreting interpreting;
  const OpSample& sample = GetParam();
  expect_finite_differences(sample.inputs, [&](const Tensors& x) {
    Tensor total = zeros({}, {.dtype = DType::Float64});
    for (const Tensor& gradient : sample_gradients(sample, x)) total = total + summarize(gradient);
    return total;
  });
}

TEST_P(OpDerivatives, Forward) {
  constexpr double kStep = 1e-6;
  const Interpreting interpreting;
  const OpSample& sample = GetParam();
  const Tensors inputs = make_inputs(sample.inputs, DType::Float64);
  const auto moved = [&](const Tensor& distance) {
    Tensors point = inputs;
    double phase = 0;
    for (Tensor& x : point) {
      if (x.is_floating_point()) x = x + distance * cos(x * 3 + ++phase);
    }
    return run(sample, point);
  };
  const auto real = [](double value) { return tensor(value, {.dtype = DType::Float64}); };
  const Tensor numeric = (moved(real(kStep)) - moved(real(-kStep))) / (2 * kStep);
  EXPECT_TRUE(has_values(jvp(moved, real(0), real(1)).second, numeric.to_vector<double>(), 1e-7));
}

// Another valid input for each example of a batch.
Data varied(Data data, int example) {
  if (is_real(data)) {
    for (double& value : data.values) value *= 1 + example / 8.0;
  } else if (data.shape.empty()) {
    data.values[0] = std::max(data.values[0] - example, 0.0);
  } else if (!data.values.empty()) {
    std::ranges::rotate(data.values, data.values.begin() + example % std::ssize(data.values));
  }
  return data;
}

// Compares vmap with a loop, in values and in gradients. `mapped` has a bit for each input.
void expect_same_as_loop(const OpSample& sample, unsigned mapped, DType real, double tolerance) {
  constexpr int kExamples = 3;
  std::vector<Data> batch = sample.inputs;
  const auto is_mapped = [mapped](std::size_t i) { return (mapped >> i & 1) != 0; };
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (!is_mapped(i)) continue;
    batch[i] = {{kExamples}, {}, batch[i].dtype};
    for (const std::int64_t size : sample.inputs[i].shape) batch[i].shape.push_back(size);
    for (int example = 0; example < kExamples; ++example) {
      std::ranges::copy(varied(sample.inputs[i], example).values,
                        std::back_inserter(batch[i].values));
    }
  }
  const Tensors inputs = make_inputs(batch, real);
  const auto with_gradients = [&](const Tensor& y) {
    Tensors all = is_differentiable(sample) ? gradients(summarize(y), inputs) : Tensors();
    all.push_back(y);
    return all;
  };

  const Tensors actual = jit([&] {
    const auto call = [&](const Tensors& examples) {
      Tensors x = inputs;
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (is_mapped(i)) x[i] = examples[i];
      }
      return run(sample, x);
    };
    Tensors chosen(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_mapped(i)) chosen[i] = inputs[i];
    }
    return with_gradients(vmap(call, {.randomness = Randomness::Same})(chosen));
  })();

  const Interpreting interpreting;
  const Tensor stacked = zeros_like(actual.back());
  for (int example = 0; example < kExamples; ++example) {
    Tensors x = inputs;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (is_mapped(i)) x[i] = inputs[i][example];
    }
    const Tensor y = run(sample, x);
    ASSERT_EQ(y.shape(), stacked[example].shape());
    ASSERT_EQ(y.dtype(), stacked.dtype());
    stacked[example].copy_(y);
  }
  const Tensors expected = with_gradients(stacked);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(has_values(actual[i], expected[i].to_vector<double>(), tolerance))
        << "mapped inputs " << mapped << ", tensor " << i;
  }
}

using OpBatches = ::testing::TestWithParam<OpSample>;

TEST_P(OpBatches, WithEachSetOfMappedInputs) {
  const Interpreting interpreting;
  for (unsigned mapped = 1; mapped < 1U << GetParam().inputs.size(); ++mapped) {
    expect_same_as_loop(GetParam(), mapped, DType::Float64, 1e-12);
  }
}

TEST_P(OpBatches, Compiled) { expect_same_as_loop(GetParam(), ~0U, DType::Float32, 1e-4); }

// Against the interpreter's, in float64.
void expect_gradients(const OpSample& sample, const Tensors& actual, DType real, double tolerance) {
  const Interpreting interpreting;
  const Tensors expected = sample_gradients(sample, make_inputs(sample.inputs, DType::Float64));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(actual[i].dtype(), real);
    EXPECT_TRUE(has_values(actual[i], expected[i].to_vector<double>(), tolerance)) << i;
  }
}

TEST_P(OpDerivatives, InHalfPrecision) {
  if (!takes_half_types(GetParam())) return;
  const Interpreting interpreting;
  const Tensors inputs = make_inputs(GetParam().inputs, DType::Float16);
  expect_gradients(GetParam(), sample_gradients(GetParam(), inputs), DType::Float16, 0x1p-7);
}

TEST_P(OpDerivatives, Compiled) {
  const Tensors inputs = make_inputs(GetParam().inputs, DType::Float32);
  expect_gradients(GetParam(), jit(sample_gradients)(GetParam(), inputs), DType::Float32, 1e-5);
}

// One program for the whole table, since each compile for a GPU has a large fixed cost.
TEST(OpTable, ValuesAndGradientsOnCuda) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "built without CUDA";
  const OpSamples samples = samples_with_inputs();
  std::vector<Tensors> inputs;
  for (const OpSample& sample : samples) {
    inputs.push_back(make_inputs(sample.inputs, DType::Float32, Device::cuda()));
  }
  Tensors results;
  std::vector<Tensors> slopes(samples.size());
  const Tf32Policy policy = tf32_policy();
  set_tf32_policy({.convolution = false, .matmul = false});
  jit([&] {
    for (std::size_t i = 0; i < samples.size(); ++i) {
      results.push_back(run(samples[i], inputs[i]));
      if (is_differentiable(samples[i])) slopes[i] = sample_gradients(samples[i], inputs[i]);
    }
  })();
  set_tf32_policy(policy);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    SCOPED_TRACE(samples[i].op);
    expect_result(samples[i], results[i], DType::Float32);
    if (is_differentiable(samples[i]))
      expect_gradients(samples[i], slopes[i], DType::Float32, 1e-5);
  }
}

std::string name_of(const ::testing::TestParamInfo<OpSample>& info) {
  std::string name = info.param.op + "_" + std::to_string(info.index);
  std::ranges::replace(name, '.', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Table, OpValues, ::testing::ValuesIn(all_samples()), name_of);
INSTANTIATE_TEST_SUITE_P(Table, OpBatches, ::testing::ValuesIn(samples_with_inputs()), name_of);
INSTANTIATE_TEST_SUITE_P(Table, OpDerivatives, ::testing::ValuesIn(differentiable_samples()),
                         name_of);

}  // namespace
}  // namespace weft::test
