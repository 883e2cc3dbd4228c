#include <cmath>
#include <functional>

#include "jit/reference/evaluate.h"
#include "jit/reference/loops.h"
#include "runtime/base/check.h"

namespace weft::reference {
namespace {

using enum ir::Primitive;
using Integer = std::int64_t;

template <typename T>
const std::vector<T>& operand(const Call& call, std::size_t position) {
  return std::get<std::vector<T>>(call.input(position).elements);
}

template <typename T, typename Function>
Array unary(const Call& call, Function function) {
  std::vector<T> out = operand<T>(call, 0);
  for (T& x : out) x = function(x);
  return make_array(call.result, out);
}

template <typename T, typename Function>
Array binary(const Call& call, Function function) {
  std::vector<T> out = operand<T>(call, 0);
  const std::vector<T>& b = operand<T>(call, 1);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = function(out[i], b[i]);
  return make_array(call.result, out);
}

template <typename T>
T negate(T x) {
  if constexpr (std::is_integral_v<T>) return multiply(x, T{-1});
  return -x;
}

// What reads alike for integers and reals.
template <typename T>
Array common(const Call& call) {
  switch (call.primitive()) {
    case Convert: return make_array(call.result, operand<T>(call, 0));
    case Neg: return unary<T>(call, [](T x) { return negate(x); });
    case Add: return binary<T>(call, [](T a, T b) { return add(a, b); });
    case Sub: return binary<T>(call, [](T a, T b) { return add(a, negate(b)); });
    case Mul: return binary<T>(call, [](T a, T b) { return multiply(a, b); });
    case Maximum: return binary<T>(call, [](T a, T b) { return maximum(a, b); });
    case Minimum: return binary<T>(call, [](T a, T b) { return minimum(a, b); });
    case Equal: return binary<T>(call, std::equal_to());
    case NotEqual: return binary<T>(call, std::not_equal_to());
    case Less: return binary<T>(call, std::less());
    case LessEqual: return binary<T>(call, std::less_equal());
    default: fail_internal(format_text("{} got a wrong dtype", call.node.op->op_type_name));
  }
}

Array on_reals(const Call& call) {
  switch (call.primitive()) {
    case Abs: return unary<double>(call, [](double x) { return std::abs(x); });
    case Exp: return unary<double>(call, [](double x) { return std::exp(x); });
    case Exp2: return unary<double>(call, [](double x) { return std::exp2(x); });
    case Expm1: return unary<double>(call, [](double x) { return std::expm1(x); });
    case Log: return unary<double>(call, [](double x) { return std::log(x); });
    case Log2: return unary<double>(call, [](double x) { return std::log2(x); });
    case Log10: return unary<double>(call, [](double x) { return std::log10(x); });
    case Log1p: return unary<double>(call, [](double x) { return std::log1p(x); });
    case Sqrt: return unary<double>(call, [](double x) { return std::sqrt(x); });
    case Sin: return unary<double>(call, [](double x) { return std::sin(x); });
    case Cos: return unary<double>(call, [](double x) { return std::cos(x); });
    case Tan: return unary<double>(call, [](double x) { return std::tan(x); });
    case Asin: return unary<double>(call, [](double x) { return std::asin(x); });
    case Acos: return unary<double>(call, [](double x) { return std::acos(x); });
    case Tanh: return unary<double>(call, [](double x) { return std::tanh(x); });
    case Erf: return unary<double>(call, [](double x) { return std::erf(x); });
    case Erfc: return unary<double>(call, [](double x) { return std::erfc(x); });
    case Floor: return unary<double>(call, [](double x) { return std::floor(x); });
    case Div: return binary<double>(call, std::divides());
    case Rem: return binary<double>(call, [](double a, double b) { return std::fmod(a, b); });
    case Pow: return binary<double>(call, [](double a, double b) { return std::pow(a, b); });
    case Atan2: return binary<double>(call, [](double a, double b) { return std::atan2(a, b); });
    case Hypot: return binary<double>(call, [](double a, double b) { return std::hypot(a, b); });
    case CopySign:
      return binary<double>(call, [](double a, double b) { return std::copysign(a, b); });
    default: return common<double>(call);
  }
}

Integer divide(Integer a, Integer b) {
  if (b == 0) return 0;
  return b == -1 ? negate(a) : a / b;
}

Integer remainder_of(Integer a, Integer b) { return b == 0 || b == -1 ? 0 : a % b; }

Array shift(const Call& call) {
  const auto width = static_cast<Integer>(8 * element_size(call.result.dtype));
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - width);
  const bool left = call.node.is(ShiftLeft);
  return binary<Integer>(call, [=](Integer a, Integer b) {
    const std::uint64_t bits = static_cast<std::uint64_t>(a) & mask;
    const Integer count = b & (width - 1);
    return static_cast<Integer>(left ? bits << count : bits >> count);
  });
}

Array on_integers(const Call& call) {
  switch (call.primitive()) {
    case Abs: return unary<Integer>(call, [](Integer x) { return x < 0 ? negate(x) : x; });
    case Not:
      return call.result.dtype == DType::Bool ? unary<Integer>(call, std::logical_not())
                                              : unary<Integer>(call, std::bit_not());
    case Div: return binary<Integer>(call, divide);
    case Rem: return binary<Integer>(call, remainder_of);
    case And: return binary<Integer>(call, std::bit_and());
    case Or: return binary<Integer>(call, std::bit_or());
    case Xor: return binary<Integer>(call, std::bit_xor());
    case ShiftLeft:
    case ShiftRight: return shift(call);
    default: return common<Integer>(call);
  }
}

template <typename T>
Array select(const Call& call) {
  const Integers& condition = call.input(0).integers();
  std::vector<T> out = operand<T>(call, 1);
  const std::vector<T>& b = operand<T>(call, 2);
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (condition[i] == 0) out[i] = b[i];
  }
  return {call.result, std::move(out)};
}

}  // namespace

Array elementwise(const Call& call) {
  const bool real = is_floating_point(call.inputs.back()->type.dtype);
  if (call.node.is(Select)) return real ? select<double>(call) : select<Integer>(call);
  return real ? on_reals(call) : on_integers(call);
}

}  // namespace weft::reference
