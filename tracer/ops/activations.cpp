// Activations. Each is written in element-wise primitives, which the backward pass recomputes from
// the input, and with selects that give PyTorch's derivative at the corners.
#include "tracer/ops/activations.h"

#include <numbers>
#include <utility>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/unary.h"

namespace weft::ir::ops {
namespace {

// exp(-|x|). With abs(), whose slope at 0 is 0, the formulas built on it would be wrong there.
Value decay(Value x) { return exp(where(x < 0, x, -x)); }

// The op `sigmoid` would save its result for the backward pass.
Value logistic(Value x) {
  const Value small = decay(x);
  const Value numerator = where(x < 0, small, 1);
  return numerator / (1 + small);
}

// Unlike clamp, it has no slope at the bounds themselves.
Value clip(Value x, Term low, Term high) {
  const Value capped = where(x >= high, high, x);
  return where(x <= low, low, capped);
}

Value number(const Call& call, const char* name, Value like) {
  return convert(call[name], like.dtype());
}

// `formula` gets the input in float32 or float64, and its result is rounded once.
void add_activation(Table& table, const char* name, ArgTuple inputs,
                    Value (*formula)(const Call&, Value),
                    std::vector<AttributeSpec> attributes = {}) {
  table.add(name, std::move(inputs), std::move(attributes), [formula](const Call& call) {
    const Value input = call.real("input");
    return convert(formula(call, widen(input)), input.dtype());
  });
}

Value gelu(const Call& call, Value x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (call.get<std::string>("approximate") == "none") {
    const Value share = (1 + erf(x * (1 / sqrt2))) * 0.5;
    return x * share;
  }
  // (1 + tanh(u)) / 2 is logistic(2u), which is cheaper and does not cancel on the left.
  constexpr double kSlope = 2 * sqrt2 * inv_sqrtpi;
  return x * logistic(x * (kSlope + x * x * (kSlope * 0.044715)));
}

Value silu(const Call&, Value x) { return x * logistic(x); }

Value mish(const Call&, Value x) { return x * tanh(softplus(x)); }

Value leaky(Value x, Value slope) {
  const Value left = x * slope;
  return where(x > 0, x, left);
}

Value leaky_relu(const Call& call, Value x) { return leaky(x, number(call, "negative_slope", x)); }

Value prelu(const Call& call, Value x) {
  const Value weight = call.typed_like("input", "weight");
  const std::size_t rank = x.type().rank();
  const Size channels = rank < 2 ? 1 : x.shape()[1];
  const Size slopes = weight.shape().numel();
  const bool shared = slopes.is(1) || rank < 2;
  if (weight.type().rank() > 1 || broadcast_sizes(slopes, channels) != channels) {
    call.refuse("weight must have one slope, or one for each of the {} channels, but is {}",
                channels, weight.shape());
  }
  return leaky(x, shared ? reshape(widen(weight), {}) : along(widen(weight), 1, rank));
}

// x on the right, and alpha * (exp(x / width) - 1) on the left.
Value exponential_linear(Value x, Term alpha, Term width) {
  const Value left = alpha * expm1(where(x > 0, 0, x) / width);
  return where(x > 0, x, left);
}

Value elu(const Call& call, Value x) { return exponential_linear(x, number(call, "alpha", x), 1); }

Value celu(const Call& call, Value x) {
  const Value alpha = number(call, "alpha", x);
  return exponential_linear(x, alpha, alpha);
}

Value selu(const Call&, Value x) {
  return exponential_linear(x, 1.6732632423543772, 1) * 1.0507009873554805;
}

// Integers are compared in int64, so that a bound beyond their type does not wrap.
Value clippable(const Call& call) {
  const Value x = call.numeric("input");
  return is_floating_point(x.dtype()) ? widen(x) : convert(x, DType::Int64);
}

Value hardtanh(const Call& call) {
  const Value x = clippable(call);
  const Value low = number(call, "min_val", x);
  return convert(clip(x, low, number(call, "max_val", x)), call["input"].dtype());
}

Value relu6(const Call& call) {
  return convert(clip(clippable(call), 0, 6), call["input"].dtype());
}

Value hardsigmoid(const Call&, Value x) { return clip(x + 3, 0, 6) / 6; }

Value hardswish(const Call& call, Value x) { return x * hardsigmoid(call, x); }

Value softplus_op(const Call& call, Value x) {
  const Value beta = number(call, "beta", x);
  const Value scaled = x * beta;
  const Value smooth = softplus(scaled) / beta;
  return where(scaled > number(call, "threshold", x), x, smooth);
}

// As in a division, integers give float32.
Value softsign(const Call& call) {
  const Value input = call.numeric("input");
  const DType dtype = real_type_for(input.dtype());
  const Value x = convert(input, compute_type(dtype));
  return convert(x / (1 + abs(x)), dtype);
}

Value log_sigmoid_op(const Call&, Value x) { return log_sigmoid(x); }

Value glu(const Call& call, Value x) {
  const Extents shape = x.shape();
  if (shape.empty()) call.refuse("input needs a dimension to halve, but is a scalar");
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), shape.size());
  if (shape[dim] % 2 != 0) call.refuse("dimension {} of {} must have an even size", dim, shape);
  const Size length = shape[dim] / 2;
  const Value gate = logistic(slice(x, dim, length, length));
  return slice(x, dim, 0, length) * gate;
}

}  // namespace

Value softplus(Value x) {
  const Value rest = log1p(decay(x));
  return where(x < 0, 0, x) + rest;
}

Value log_sigmoid(Value x) {
  const Value rest = log1p(decay(x));
  return where(x < 0, x, 0) - rest;
}

void list_activations(Table& table) {
  add_activation(table, "gelu", {"input"}, gelu, {attribute<std::string>("approximate")});
  add_activation(table, "silu", {"input"}, silu);
  add_activation(table, "mish", {"input"}, mish);
  add_activation(table, "leaky_relu", {"input", "negative_slope"}, leaky_relu);
  add_activation(table, "prelu", {"input", "weight"}, prelu);
  add_activation(table, "elu", {"input", "alpha"}, elu);
  add_activation(table, "celu", {"input", "alpha"}, celu);
  add_activation(table, "selu", {"input"}, selu);
  add_activation(table, "hardsigmoid", {"input"}, hardsigmoid);
  add_activation(table, "hardswish", {"input"}, hardswish);
  add_activation(table, "softplus", {"input", "beta", "threshold"}, softplus_op);
  add_activation(table, "log_sigmoid", {"input"}, log_sigmoid_op);
  add_activation(table, "glu", {"input"}, glu, {attribute<std::int64_t>("dim")});
  table.add("hardtanh", {"input", "min_val", "max_val"}, {}, hardtanh);
  table.add("relu6", {"input"}, {}, relu6);
  table.add("softsign", {"input"}, {}, softsign);
}

}  // namespace weft::ir::ops
