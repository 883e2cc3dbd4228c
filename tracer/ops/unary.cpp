// Element-wise functions of one tensor.
#include "tracer/ops/unary.h"

#include <limits>
#include <numbers>

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

using UnaryFunction = Value (*)(Value);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A function on the reals. Integers and bools give float32.
void add_real(Table& table, const char* name, UnaryFunction function) {
  table.add(name, {"input"}, {}, [function](const Call& call) {
    const Value x = call["input"];
    const DType dtype = real_type_for(x.dtype());
    return convert(function(convert(x, compute_type(dtype))), dtype);
  });
}

// A function that keeps its operand's dtype, and is exact in it.
void add_numeric(Table& table, const char* name, UnaryFunction function) {
  table.add(name, {"input"}, {},
            [function](const Call& call) { return function(call.numeric("input")); });
}

// A question about each element, as a real.
void add_test(Table& table, const char* name, UnaryFunction function) {
  table.add(name, {"input"}, {}, [function](const Call& call) {
    const Value x = call["input"];
    return function(convert(x, compute_type(real_type_for(x.dtype()))));
  });
}

Value round_down(Value x) { return is_floating_point(x.dtype()) ? floor(x) : x; }

Value round_up(Value x) { return is_floating_point(x.dtype()) ? -floor(-x) : x; }

// A sum with `whole` has no bits left for a fraction, so it rounds, ties to even. The floor changes
// no value, but makes the gradient 0.
Value round_to_nearest(Value x) {
  if (!is_floating_point(x.dtype())) return x;
  const Value size = abs(widen(x));
  const double whole = size.dtype() == DType::Float32 ? 0x1p23 : 0x1p52;
  return copysign(convert(floor(where(size < whole, size + whole - whole, size)), x.dtype()), x);
}

// Of `finer` and `coarser`, one is a power of ten and the other is 1.
Value round_to_decimals(const Call& call) {
  const Value x = widen(call.real("input"));
  const Value finer = convert(call["finer"], x.dtype());
  const Value coarser = convert(call["coarser"], x.dtype());
  return convert(round_to_nearest(x * finer / coarser) / finer * coarser, call["input"].dtype());
}

Value frac(const Call& call) {
  const Value x = call.real("input");
  return x - trunc(x);
}

Value sign(const Call& call) {
  const Value x = call["input"];
  if (is_floating_point(x.dtype())) return where(abs(x) > 0, copysign(1, x), 0);
  return where(x < 0, -1, convert(x > 0, x.dtype()));
}

Value nan_to_num(const Call& call) {
  const Value x = call["input"];
  if (!is_floating_point(x.dtype())) return x;
  const auto number = [&](const char* name) { return convert(call[name], x.dtype()); };
  Value result = where(is_nan(x), number("nan"), x);
  result = where(eq(x, kInfinity), number("posinf"), result);
  return where(eq(x, -kInfinity), number("neginf"), result);
}

// Beyond this, exp(-x) is lost beside exp(x), even in float64. That is then taken as the square of
// exp(x / 2), since it overflows a little before its half does.
constexpr double kOneSided = 20;

Value sinh(Value x) {
  const Value size = abs(x);
  const Value far = size > kOneSided;
  const Value rise = expm1(where(far, size * 0.5, size));
  const Value power = rise + 1;
  return copysign(where(far, power * 0.5 * power, (rise + rise / power) * 0.5), x);
}

Value cosh(Value x) {
  const Value size = abs(x);
  const Value far = size > kOneSided;
  const Value power = exp(where(far, size * 0.5, size));
  return where(far, power * 0.5 * power, power * 0.5 + 0.5 / power);
}

// log(1 + `excess`), or log(2 x) for an `x` so large that 1 is lost beside its square.
Value inverse_hyperbolic(Value x, Value excess) {
  const Value far = x > 0x1p28;
  const Value logarithm = log1p(where(far, x - 1, excess));
  return where(far, logarithm + std::numbers::ln2, logarithm);
}

Value asinh(Value x) {
  const Value size = abs(x);
  const Value square = x * x;
  return copysign(inverse_hyperbolic(size, size + square / (1 + sqrt(1 + square))), x);
}

Value acosh(Value x) {
  const Value above = x - 1;
  const Value root = sqrt(above * (x + 1));
  return inverse_hyperbolic(x,
                            where(x < 1, std::numeric_limits<double>::quiet_NaN(), above + root));
}

// A step of Halley's method toward the y whose erf is `size`, and whose erfc is `rest`. It triples
// the digits.
Value refine_erfinv(Value y, Value size, Value rest) {
  const Value excess = erf(y) - size;
  const Value newton = where(size < 0.5, excess, rest - erfc(y)) * (0.5 / std::numbers::inv_sqrtpi);
  const Value correction = newton * exp(y * y);
  return y - correction / (1 + y * correction);
}

// Winitzki's approximation is within 0.2%. Only the last step needs float64.
Value erfinv(Value x) {
  constexpr double kShape = 0.147;
  const Value size = abs(x);
  const Value rest = 1 - size;
  const Value rough_size = convert(size, DType::Float32);
  const Value rough_rest = convert(rest, DType::Float32);
  const Value logarithm = log(rough_rest * (1 + rough_size));
  const Value middle = 2 / (std::numbers::pi * kShape) + logarithm * 0.5;
  const Value depth = abs(logarithm) / kShape;
  Value y = sqrt(depth / (sqrt(middle * middle + depth) + middle));
  for (int step = 0; step < 2; ++step) y = refine_erfinv(y, rough_size, rough_rest);
  if (x.dtype() == DType::Float64) y = refine_erfinv(convert(y, x.dtype()), size, rest);
  return copysign(where(eq(size, 1), kInfinity, y), x);
}

// Near 1/2 the odds are near 1, and their excess over it has the digits.
Value logit(Value x) {
  const Value from_odds = log(x / (1 - x));
  return where(x < 0.25, from_odds, log1p((x * 2 - 1) / (1 - x)));
}

Value clamped_logit(const Call& call) {
  const DType dtype = real_type_for(call["input"].dtype());
  const Value x = convert(call["input"], compute_type(dtype));
  const Value low = convert(call["eps"], x.dtype());
  const Value high = 1 - low;
  const Value capped = where(x > high, high, x);
  return convert(ir::call(table_op<"logit">(), {where(x < low, low, capped)}), dtype);
}

Value bitwise_not(const Call& call) {
  const Value x = call["input"];
  if (is_floating_point(x.dtype())) {
    call.refuse("input must be an integer or bool, but is {}", x.dtype());
  }
  return ~x;
}

}  // namespace

Value trunc(Value x) { return is_floating_point(x.dtype()) ? copysign(floor(abs(x)), x) : x; }

Value is_inf(Value x) { return eq(abs(x), kInfinity); }

void list_unary(Table& table) {
  add_real(table, "exp", exp);
  add_real(table, "log", log);
  add_real(table, "log1p", log1p);
  add_real(table, "sqrt", sqrt);
  add_real(table, "sin", sin);
  add_real(table, "cos", cos);
  add_real(table, "tanh", tanh);
  add_real(table, "erf", erf);
  add_real(table, "erfc", erfc);
  add_real(table, "erfinv", erfinv);
  add_real(table, "exp2", exp2);
  add_real(table, "expm1", expm1);
  add_real(table, "log2", log2);
  add_real(table, "log10", log10);
  add_real(table, "tan", tan);
  add_real(table, "asin", asin);
  add_real(table, "acos", acos);
  add_real(table, "sinh", sinh);
  add_real(table, "cosh", cosh);
  add_real(table, "asinh", asinh);
  add_real(table, "acosh", acosh);
  add_real(table, "logit", logit);
  add_real(table, "atan", [](Value x) { return atan2(x, 1); });
  add_real(table, "atanh", [](Value x) {
    const Value rising = log1p(x);
    return (rising - log1p(-x)) * 0.5;
  });
  add_real(table, "deg2rad", [](Value x) { return x * (std::numbers::pi / 180); });
  add_real(table, "rad2deg", [](Value x) { return x * (180 / std::numbers::pi); });
  add_real(table, "rsqrt", [](Value x) { return 1 / sqrt(x); });
  add_real(table, "reciprocal", [](Value x) { return 1 / x; });
  add_real(table, "sigmoid", [](Value x) { return 1 / (1 + exp(-x)); });

  add_numeric(table, "neg", [](Value x) { return -x; });
  add_numeric(table, "abs", abs);
  add_numeric(table, "floor", round_down);
  add_numeric(table, "ceil", round_up);
  add_numeric(table, "trunc", trunc);
  add_numeric(table, "round", round_to_nearest);
  add_numeric(table, "relu", [](Value x) { return maximum(x, 0); });

  add_test(table, "isnan", is_nan);
  add_test(table, "isinf", is_inf);
  add_test(table, "isposinf", [](Value x) { return eq(x, kInfinity); });
  add_test(table, "isneginf", [](Value x) { return eq(x, -kInfinity); });
  add_test(table, "isfinite", [](Value x) { return abs(x) < kInfinity; });
  add_test(table, "signbit", [](Value x) { return copysign(1, x) < 0; });

  table.add("frac", {"input"}, {}, frac);
  table.add("sign", {"input"}, {}, sign);
  table.add("round_decimals", {"input", "finer", "coarser"}, {}, round_to_decimals);
  table.add("clamped_logit", {"input", "eps"}, {}, clamped_logit);
  table.add("nan_to_num", {"input", "nan", "posinf", "neginf"}, {}, nan_to_num);
  table.add("logical_not", {"input"}, {}, [](const Call& call) { return eq(call["input"], 0); });
  table.add("bitwise_not", {"input"}, {}, bitwise_not);
}

}  // namespace weft::ir::ops
