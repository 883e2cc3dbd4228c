#include <weft/activations.h>
#include <weft/functional.h>
#include <weft/ops.h>

#include <functional>
#include <optional>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {
namespace {

template <Tensor (*function)(const Tensor&)>
Results unary(const Call& call) {
  return function(call[0]);
}

template <Tensor (*function)(const Tensor&, const Tensor&)>
Results binary(const Call& call) {
  return function(call[0], call[1]);
}

// The input's only element, if it is on the host and would not raise the rank of the other input.
std::optional<Scalar> scalar_operand(const Call& call, std::size_t input) {
  const HostArray* array = call.value(input).host();
  if (array == nullptr || array->elements.size() != 1 ||
      array->shape.size() > call.value(1 - input).shape().size()) {
    return std::nullopt;
  }
  return to_scalar(array->elements[0]);
}

// `function` takes two tensors, or a tensor and a Scalar in either order.
Tensor arithmetic(const Call& call, const auto& function) {
  if (const auto right = scalar_operand(call, 1)) return function(call[0], *right);
  if (const auto left = scalar_operand(call, 0)) return function(*left, call[1]);
  return function(call[0], call[1]);
}

Results divide(const Call& call) {
  DivOptions options;
  if (!is_floating_point(call.value(0).dtype())) options.rounding_mode = RoundingMode::Trunc;
  return arithmetic(call, [&](const auto& a, const auto& b) { return div(a, b, options); });
}

Results power(const Call& call) {
  const Tensor base = call[0];
  // A Scalar is an input of the program, which would then take a logarithm even for a square.
  const std::optional<Scalar> exponent = scalar_operand(call, 1);
  if (exponent && exponent->to<double>() == 2) return square(base);
  if (exponent && exponent->to<double>() == 3) return square(base) * base;
  if (base.is_floating_point()) return pow(base, call[1].to(base.dtype()));
  return pow(base, call[1]).to(base.dtype());
}

template <Tensor (*function)(const Tensor&, const Tensor&)>
Tensor folded(const Call& call) {
  Tensor result = call[0];
  for (std::size_t i = 1; i < call.input_count(); ++i) result = function(result, call[i]);
  return result;
}

Tensor plus(const Tensor& a, const Tensor& b) { return a + b; }

Results clip(const Call& call) {
  Tensor x = call[0];
  if (call.has_attribute("min")) x = clamp_min(x, call.real("min", 0));
  if (call.has_attribute("max")) x = clamp_max(x, call.real("max", 0));
  if (call.has(1)) x = clamp_min(x, call[1]);
  return call.has(2) ? clamp_max(x, call[2]) : x;
}

Results is_infinite(const Call& call) {
  const bool positive = call.flag("detect_positive", true);
  const bool negative = call.flag("detect_negative", true);
  if (positive && negative) return isinf(call[0]);
  if (positive || negative) return positive ? isposinf(call[0]) : isneginf(call[0]);
  return zeros_like(call[0], {.dtype = DType::Bool});
}

Results cast_like(const Call& call) {
  const DType dtype = call.value(1).dtype();
  const HostArray* array = call.value(0).host();
  if (array != nullptr && array->shape.empty()) return host_scalar(dtype, array->elements[0]);
  return call[0].to(dtype);
}

// Weft has no op that reinterprets bits, so they pass through the host.
Results bit_cast_elements(const Call& call) {
  const Tensor x = call[0];
  const DType dtype = call.dtype("to", x.dtype());
  if (element_size(dtype) != element_size(x.dtype())) {
    fail("{} and {} differ in width", x.dtype(), dtype);
  }
  TensorData data = to_tensor_data(x);
  data.type = element_type(dtype);
  return to_tensor(data).to(x.device());
}

Tensor gelu_of(const Call& call, const Tensor& x) {
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return gelu(x, {is_exact ? Approximate::None : Approximate::Tanh});
}

Tensor swish(const Call& call) {
  const double alpha = call.real("alpha", 1);
  const Tensor x = call[0];
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

// Where the node's mode is a constant, it is that of the export, and the module's takes its place.
Results dropout_with_mask(const Call& call) {
  const bool is_given = call.has(2) && call.value(2).host() == nullptr;
  const bool training = is_given ? call.integer(2) != 0 : call.frame().training;
  const Tensor x = call[0];
  const double ratio = !training     ? 0
                       : call.has(1) ? as_real(call.number(1))
                                     : call.real("ratio", 0.5);
  if (!call.wants(1)) return ratio == 0 ? x : dropout(x, ratio);
  const Tensor scales = ratio == 0 ? ones_like(x) : dropout(ones_like(x), ratio);
  return Values{x * scales, scales != 0};
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"BitwiseNot", unary<bitwise_not>},
      {"Ceil", unary<ceil>},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Erf", unary<erf>},
      {"Exp", unary<exp>},
      {"Expm1", unary<expm1>},
      {"Floor", unary<floor>},
      {"HardSwish", unary<hardswish>},
      {"IsNaN", unary<isnan>},
      {"Log", unary<log>},
      {"Log1p", unary<log1p>},
      {"Mish", unary<mish>},
      {"Neg", unary<neg>},
      {"Not", unary<logical_not>},
      {"Reciprocal", unary<reciprocal>},
      {"Relu", unary<relu>},
      {"Sigmoid", unary<sigmoid>},
      {"Sign", unary<sign>},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<sqrt>},
      {"Tan", unary<tan>},
      {"Tanh", unary<tanh>},
      {"And", binary<logical_and>},
      {"Or", binary<logical_or>},
      {"Xor", binary<logical_xor>},
      {"BitwiseAnd", binary<bitwise_and>},
      {"BitwiseOr", binary<bitwise_or>},
      {"BitwiseXor", binary<bitwise_xor>},
      {"Equal", binary<eq>},
      {"Less", binary<lt>},
      {"LessOrEqual", binary<le>},
      {"Greater", binary<gt>},
      {"GreaterOrEqual", binary<ge>},
      {"Add", [](const Call& c) { return arithmetic(c, std::plus()); }},
      {"Sub", [](const Call& c) { return arithmetic(c, std::minus()); }},
      {"Mul", [](const Call& c) { return arithmetic(c, std::multiplies()); }},
      {"Div", divide},
      {"Pow", power},
      {"Mod", [](const Call& c) { return c.flag("fmod") ? fmod(c[0], c[1]) : c[0] % c[1]; }},
      {"BitShift",
       [](const Call& c) {
         return c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? c[0] << c[1] : c[0] >> c[1];
       }},
      {"Max", [](const Call& c) { return folded<maximum>(c); }},
      {"Min", [](const Call& c) { return folded<minimum>(c); }},
      {"Sum", [](const Call& c) { return folded<plus>(c); }},
      {"Mean", [](const Call& c) { return folded<plus>(c) / c.input_count(); }},
      {"Round", [](const Call& c) { return round(c[0]); }},
      {"Where", [](const Call& c) { return where(c[0], c[1], c[2]); }},
      {"Clip", clip},
      {"IsInf", is_infinite},
      {"Cast", [](const Call& c) { return c[0].to(c.dtype("to", DType::Float32)); }},
      {"CastLike", cast_like},
      {"BitCast", bit_cast_elements},
      {"Celu", [](const Call& c) { return celu(c[0], c.real("alpha", 1)); }},
      {"Elu", [](const Call& c) { return elu(c[0], c.real("alpha", 1)); }},
      {"Selu",
       [](const Call& c) {
         return elu(c[0], c.real("alpha", 1.6732632423543772)) *
                c.real("gamma", 1.0507009873554805);
       }},
      {"Gelu", [](const Call& c) { return gelu_of(c, c[0]); }},
      {"GeGLU",
       [](const Call& c) {
         const DType dtype = c.value(0).dtype();
         return (gelu_of(c, c[0].to(compute_type(dtype))) * c[1]).to(dtype);
       }},
      {"Swish", [](const Call& c) { return swish(c); }},
      {"SwiGLU", [](const Call& c) { return swish(c) * c[1]; }},
      {"HardSigmoid",
       [](const Call& c) {
         return clamp(c[0] * c.real("alpha", 0.2) + c.real("beta", 0.5), 0, 1);
       }},
      {"LeakyRelu", [](const Call& c) { return leaky_relu(c[0], c.real("alpha", 0.01)); }},
      {"PRelu", [](const Call& c) { return where(c[0] < 0, c[0] * c[1], c[0]); }},
      {"Softplus", [](const Call& c) { return softplus(c[0]); }},
      {"ThresholdedRelu", [](const Call& c) { return where(c[0] > c.real("alpha", 1), c[0], 0); }},
      {"Shrink",
       [](const Call& c) {
         const Tensor x = c[0];
         return where(abs(x) > c.real("lambd", 0.5), x - sign(x) * c.real("bias", 0), 0)
             .to(x.dtype());
       }},
      {"Dropout", dropout_with_mask, {1}},
  };
}

}  // namespace weft::io::onnx
