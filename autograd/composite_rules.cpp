// Written-out derivatives. Each uses only its op's inputs and outputs, through which a second
// derivative then flows.
#include "autograd/pull_back.h"
#include "autograd/rules.h"
#include "tracer/ops/attention.h"
#include "tracer/ops/common/deferred_ops.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"
#include "tracer/ops/reductions.h"
#include "tracer/ops/softmax.h"

namespace weft::autograd {
namespace {

using namespace ir;

// For an op with no output that is ever active. Having a rule keeps it whole.
void never_applied(const Step&) {}

void sum_over_broadcast_rule(const Step& step) {
  step.give(0, [&] { return broadcast_to(step.gradient(), step.input_type(0).shape); });
}

// From the result, which the next layer saves in any case.
void relu_rule(const Step& step) {
  step.give(0, [&] { return where(step.output() <= 0, 0, step.gradient()); });
}

// For a formula in the op's result and its gradient, computed wide and rounded once.
template <typename Formula>
void give_from_result(const Step& step, const Formula& formula) {
  step.give(0, [&] {
    const Value y = widen(step.output());
    return convert(formula(y, widen(step.gradient())), step.input_type(0).dtype);
  });
}

// The definition's own derivative is 0 * inf far to the left.
void sigmoid_rule(const Step& step) {
  give_from_result(step, [](Value y, Value g) { return g * (1 - y) * y; });
}

Value sum_along_softmax(const Step& step, Value x) {
  const Dims dims = ops::softmax_dims(step.get<std::int64_t>("dim"), x.type().rank());
  return unsqueeze(sum(x, dims), dims);
}

void softmax_rule(const Step& step) {
  give_from_result(step,
                   [&](Value y, Value g) { return y * (g - sum_along_softmax(step, g * y)); });
}

void log_softmax_rule(const Step& step) {
  give_from_result(step, [&](Value y, Value g) {
    const Value total = sum_along_softmax(step, g);
    return g - exp(y) * total;
  });
}

// PyTorch's: the slope stays finite, and points inwards, where the logarithms are cut off.
void binary_surprise_rule(const Step& step) {
  const Value p = step.input(0);
  step.give(0, [&] {
    const Value spread = maximum((1 - p) * p, 1e-12);
    return step.gradient() * (p - step.input(1)) / spread;
  });
  step.give(1, [&] {
    const Value log_p = log(p);
    return step.gradient() * (log1p(-p) - log_p);
  });
}

void window_max_rule(const Step& step) {
  step.give(0, [&] {
    const ops::Windows windows = ops::Windows::from(step.node().attributes);
    const Value g = step.gradient();
    const Dims cell_dims = windows.cell_dims(g.type().rank());
    Extents cells = g.shape();
    for (const Size size : windows.window) cells.push_back(size);
    const Value stored = broadcast_to(unsqueeze(step.output(1), cell_dims), cells);
    const Value position = stored.dtype() == DType::Int64 ? stored : convert(stored, DType::Int32);
    const Value won = eq(ops::flat_index(g.builder(), cell_dims, position.type()), position);
    return windows.fold(where(won, unsqueeze(g, cell_dims), 0), step.input_type(0).shape);
  });
}

// Every element of a repeated index gets the gradient, although only the last was written.
void unpool_rule(const Step& step) {
  step.give(0,
            [&] { return gather(step.gradient(), step.input(1), step.get<std::int64_t>("dim")); });
}

// A permutation's derivative is its inverse, where that of its definition would be a scatter.
void flip_rule(const Step& step) {
  step.give(0, [&] { return call(*step.node().op, {step.gradient()}, step.node().attributes); });
}

void roll_rule(const Step& step) {
  step.give(0, [&] {
    std::vector<Value> inputs = {step.gradient()};
    // The lowest int64 has no negative.
    const Size period = max(step.input_type(0).shape.numel(), 1);
    for (std::size_t i = 1; i < step.node().inputs.size(); ++i)
      inputs.push_back(-(step.input(i) % period));
    return inputs[0].builder().apply(*step.node().op, inputs, step.node().attributes)[0];
  });
}

void extend_rule(const Step& step) {
  step.give(0, [&] {
    const auto dim = step.get<std::int64_t>("dim");
    const Size start = step.get<Size>("start");
    const Value g = step.gradient();
    const Size size = step.input_type(0).shape[dim];
    const Value count = ops::positions(g.builder(), g.shape()[dim] - size);
    const Value margins = where(count < start, count, count + size);
    const Value index = minimum(maximum(ops::take(step.input(1), 0, margins), 0), size - 1);
    return ops::put(ops::slice(g, dim, start, size), dim, index, ops::take(g, dim, margins),
                    ops::Write::Add);
  });
}

// Either may be null, for zero.
Value plus(Value a, Value b) { return a && b ? a + b : (a ? a : b); }

// Two sibling sums over the batch, a few operations for each channel, and then one pass:
// dx = scale * g + slope * (x - mean) + offset.
void normalize_batch_rule(const Step& step) {
  enum Inputs : std::uint8_t { kInput, kWeight, kBias };
  enum Outputs : std::uint8_t { kOutput, kMean, kVariance, kInvstd };
  const Type& type = step.input_type(kInput);
  const Dims dims = other_dims({1}, type.rank());
  const auto spread = [&](Value vector) { return along(vector, 1, type.rank()); };

  const Value g = step.gradient(kOutput);
  const Value g_sum = g ? sum(g, dims) : Value();
  if (g) step.give(kBias, [&] { return g_sum; });
  if (!step.needs(kInput) && !step.needs(kWeight)) return;

  const Value x = step.input(kInput);
  const Value centered = x - spread(step.output(kMean));
  const Value invstd = step.output(kInvstd);
  const Value g_dot = g ? sum(g * centered, dims) : Value();
  if (g) step.give(kWeight, [&] { return g_dot * invstd; });

  step.give(kInput, [&] {
    Value g_mean = step.gradient(kMean);
    Value g_variance = step.gradient(kVariance);
    Value g_invstd = step.gradient(kInvstd);
    Value result;
    if (g) {
      const Value weight = step.input(kWeight);
      const Value scale = weight * invstd;
      g_mean = plus(g_mean, -(scale * g_sum));
      g_invstd = plus(g_invstd, weight * g_dot);
      result = g * spread(scale);
    }
    if (g_invstd) g_variance = plus(g_variance, g_invstd * invstd * invstd * invstd * -0.5);
    const Size count = count_over(type.shape, dims);
    if (g_variance) result = plus(result, centered * spread(g_variance * 2 / count));
    if (g_mean) result = plus(result, broadcast_to(spread(g_mean / count), type.shape));
    return result;
  });
}

// The backward op computes the scores again, from what the forward one kept of each row. It serves
// the usual case: a higher derivative and a learned mask go through the definition.
void attend_rule(const Step& step) {
  const ir::Node& node = step.node();
  // Asked for in either case, since the forward pass must save what both need.
  std::vector<Value> operands;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) operands.push_back(step.input(i));
  for (std::size_t i = 0; i < node.outputs.size(); ++i) operands.push_back(step.output(i));
  const bool learns_mask = step.get<bool>("masked") && step.needs(ops::kMask);
  if (learns_mask || step.needs(ops::kScale) || !step.gradient() || step.gradient(1)) {
    return definition_rule(step);
  }
  operands.push_back(step.gradient());
  const std::vector<Value> gradients =
      step.gradient().builder().apply(find_op("attend_backward"), operands, node.attributes);
  for (std::size_t i = 0; i < gradients.size(); ++i) step.give(i, [&] { return gradients[i]; });
}

// The product the other way round, so that neither direction needs the weights wide.
void quantized_matmul_rule(const Step& step) {
  enum Inputs : std::uint8_t { kInput, kCodes, kScales };
  if (step.needs(kScales)) return definition_rule(step);
  step.give(kInput, [&] {
    const Type& type = step.input_type(kInput);
    return call(
        *step.node().op,
        {convert(step.gradient(), type.dtype), step.input(kCodes), step.input(kScales)},
        {step.get<std::int64_t>("bits"), !step.get<bool>("transposed"), type.shape[1], type.dtype});
  });
}

}  // namespace

Rule composite_rule(const Op& op) {
  static const OpRule rules[] = {
      {&find_op("stop_gradient"), never_applied},
      {&check_with_sizes_op(), never_applied},
      {&sum_over_broadcast_op(), sum_over_broadcast_rule},
      {&find_op("relu"), relu_rule},
      {&find_op("sigmoid"), sigmoid_rule},
      {&find_op("softmax"), softmax_rule},
      {&find_op("safe_softmax"), softmax_rule},
      {&find_op("binary_surprise"), binary_surprise_rule},
      {&find_op("log_softmax"), log_softmax_rule},
      {&find_op("window_max"), window_max_rule},
      {&find_op("unpool"), unpool_rule},
      {&find_op("flip"), flip_rule},
      {&find_op("roll"), roll_rule},
      {&find_op("extend"), extend_rule},
      {&find_op("normalize_batch"), normalize_batch_rule},
      {&find_op("attend"), attend_rule},
      {&find_op("attend_backward"), definition_rule},
      {&find_op("quantized_matmul"), quantized_matmul_rule},
  };
  if (const Rule own = find_rule(rules, op)) return own;
  const Rule of_function = function_rule(op);
  return of_function != nullptr ? of_function : linalg_rule(op);
}

}  // namespace weft::autograd
