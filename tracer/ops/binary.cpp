// Element-wise functions of several tensors, which broadcast. Their `dtype` attribute is the
// operands' promoted type. The caller works it out, since it alone knows which operands were plain
// numbers.
#include <utility>

#include "runtime/types/number_range.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/unary.h"

namespace weft::ir::ops {
namespace {

using BinaryFunction = Value (*)(Value, Value);

enum class Domain : std::uint8_t { Any, Numbers, Bits, Integers, Reals };

DType promoted_type(const Call& call, Domain domain = Domain::Any) {
  call.expect_broadcastable();
  const DType dtype = call.get<DType>("dtype");
  if (domain == Domain::Numbers && dtype == DType::Bool) {
    call.refuse("the operands must be numbers, but are bool");
  }
  if (domain == Domain::Bits && is_floating_point(dtype)) {
    call.refuse("the operands must be integers or bool, but promote to {}", dtype);
  }
  if (domain == Domain::Integers && (is_floating_point(dtype) || dtype == DType::Bool)) {
    call.refuse("the operands must be integers, but promote to {}", dtype);
  }
  if (domain == Domain::Reals && !is_floating_point(dtype)) {
    call.refuse("the operands must be floating-point, but promote to {}", dtype);
  }
  return dtype;
}

// Ready for arithmetic. A scalar skips the rounding to a half type, as in PyTorch.
Value operand(Value x, DType dtype) {
  return convert(x.type().rank() == 0 ? x : convert(x, dtype), compute_type(dtype));
}

void add_arithmetic(Table& table, const char* name, Domain domain, BinaryFunction function,
                    ArgTuple inputs = {"input", "other"}) {
  table.add(name, std::move(inputs), {attribute<DType>("dtype")}, [=](const Call& call) {
    const DType dtype = promoted_type(call, domain);
    const Value a = operand(call["input"], dtype);
    Value b = operand(call["other"], dtype);
    if (const Value alpha = call["alpha"]) b = b * operand(alpha, dtype);
    return convert(function(a, b), dtype);
  });
}

// For functions that have no result when an integer is divided by 0.
void add_division(Table& table, const char* name, BinaryFunction function) {
  table.add(name, {"input", "other"}, {attribute<DType>("dtype")}, [=](const Call& call) {
    const DType dtype = promoted_type(call, Domain::Numbers);
    const Value a = operand(call["input"], dtype);
    const Value b = operand(call["other"], dtype);
    if (!is_floating_point(dtype) && a.shape().numel() > 0) {
      check(ne(b, 0), b, format_text("{}: an integer is divided by 0", name));
    }
    return convert(function(a, b), dtype);
  });
}

// For functions whose result needs no rounding.
void add_exact(Table& table, const char* name, Domain domain, Value (*function)(Term, Term)) {
  table.add(name, {"input", "other"}, {attribute<DType>("dtype")}, [=](const Call& call) {
    const DType dtype = promoted_type(call, domain);
    const Value a = convert(call["input"], dtype);
    return function(a, convert(call["other"], dtype));
  });
}

// Whether `scalar` has no dimensions, and converting it and `x` to `promoted` could change how they
// compare by more than a rounding.
bool may_not_fit(Value scalar, Value x, DType promoted) {
  if (scalar.type().rank() != 0) return false;
  if (is_floating_point(scalar.dtype())) return scalar.dtype() != promoted || is_integer(x.dtype());
  return is_floating_point(promoted) ? promoted == DType::Float16 : scalar.dtype() != promoted;
}

// Compares `x` with the value of its own type that is nearest to `scalar`. That misleads only about
// the elements that equal this value, and one comparison in a wide type settles those. A number
// within a real type's range is only rounded, so that a float32 0.1 equals the number 0.1.
template <typename Compare>
Value compare_with_scalar(Value x, Value scalar, const Compare& compare) {
  const DType dtype = x.dtype();
  const bool real = is_floating_point(dtype) || is_floating_point(scalar.dtype());
  const Value exact = convert(scalar, real ? DType::Float64 : DType::Int64);
  Value nearest;
  Value in_doubt;
  if (is_floating_point(dtype)) {
    nearest = convert(exact, dtype);
    const Value too_large = abs(exact) > largest_finite(dtype);
    const Value is_beyond = too_large | eq(nearest, 0);
    in_doubt = is_beyond & eq(x, nearest);
  } else {
    const Value whole = convert(exact, DType::Int64);
    const Value raised = maximum(whole, full_like(whole, lowest(dtype)));
    nearest = convert(minimum(raised, full_like(whole, highest(dtype))), dtype);
    in_doubt = eq(x, nearest);
    if (real) in_doubt = in_doubt | is_nan(exact);
  }
  Value held = convert(nearest, exact.dtype());
  // The greatest int64 would round up to a number that it is less than.
  if (real && dtype == DType::Int64) held = minimum(held, next_down(DType::Float64, 0x1p63));
  const Value settled = compare(held, exact);
  return where(in_doubt, settled, compare(x, nearest));
}

void add_comparison(Table& table, const char* name, Value (*compare)(Term, Term)) {
  table.add(name, {"input", "other"}, {attribute<DType>("dtype")}, [=](const Call& call) {
    const DType dtype = promoted_type(call);
    const auto unless_integer = [&](Value x) {
      return is_integer(x.dtype()) ? x : convert(x, dtype);
    };
    const Value a = call["input"];
    const Value b = call["other"];
    if (may_not_fit(b, a, dtype)) return compare_with_scalar(unless_integer(a), b, compare);
    if (b.type().rank() > 0 && may_not_fit(a, b, dtype)) {
      return compare_with_scalar(unless_integer(b), a,
                                 [&](Value right, Value left) { return compare(left, right); });
    }
    const Value left = convert(a, dtype);
    return compare(left, convert(b, dtype));
  });
}

// On the operands' truth values, whatever their types.
void add_logical(Table& table, const char* name, Value (*function)(Term, Term)) {
  table.add(name, {"input", "other"}, {}, [=](const Call& call) {
    call.expect_broadcastable();
    const Value a = convert(call["input"], DType::Bool);
    return function(a, convert(call["other"], DType::Bool));
  });
}

// input + value * function(tensor1, tensor2).
void add_accumulating(Table& table, const char* name, Domain domain,
                      Value (*function)(Term, Term)) {
  table.add(name, {"input", "tensor1", "tensor2", "value"}, {attribute<DType>("dtype")},
            [=](const Call& call) {
              const DType dtype = promoted_type(call, domain);
              const Value value = operand(call["value"], dtype);
              const Value scaled = value * operand(call["tensor1"], dtype);
              const Value term = function(scaled, operand(call["tensor2"], dtype));
              return convert(operand(call["input"], dtype) + term, dtype);
            });
}

// Whether truncating a / b, which leaves `rest`, rounded the quotient up.
Value rounded_up(Value rest, Value b) { return ne(rest, 0) & ne(rest < 0, b < 0); }

Value remainder(Value a, Value b) {
  const Value rest = a % b;
  return where(rounded_up(rest, b), rest + b, rest);
}

Value floor_divide(Value a, Value b) {
  const Value rest = a % b;
  const Value excess = convert(rounded_up(rest, b), a.dtype());
  if (!is_floating_point(a.dtype())) return a / b - excess;
  // floor(a / b) is wrong when the division rounds to an integer, as 1 / 0.1 does. This quotient is
  // within rounding of the right integer.
  const Value quotient = (a - rest) / b - excess;
  const Value below = floor(quotient);
  const Value nearest = where(quotient - below > 0.5, below + 1, below);
  const Value ratio = a / b;
  // A zero has the ratio's sign, which the subtraction has lost.
  return where(eq(b, 0), floor(ratio), copysign(nearest, ratio));
}

// Square and multiply. From 64 on only 0, 1 and -1 have a power that fits, and it depends only on
// the exponent's parity. The same three survive a negative exponent.
Value integer_power(Value base, Value exponent) {
  const Value parity = exponent & 1;
  const Value bits = where((exponent < 0) | (exponent >= 64), 62 + parity, exponent);
  Value result = where(ne(parity, 0), base, 1);
  Value square = base;
  for (int bit = 2; bit < 64; bit *= 2) {
    square = square * square;
    result = where(ne(bits & bit, 0), result * square, result);
  }
  return where((exponent < 0) & ne(abs(base), 1), 0, result);
}

Value power(Value base, Value exponent) {
  return is_floating_point(base.dtype()) ? pow(base, exponent) : integer_power(base, exponent);
}

// A small positive exponent that is known when recording, as products.
Value fixed_power(const Call& call) {
  const DType dtype = promoted_type(call, Domain::Numbers);
  const Value base = operand(call["input"], dtype);
  Value result = base;
  for (std::int64_t i = 1; i < call.get<std::int64_t>("exponent"); ++i) result = result * base;
  return convert(result, dtype);
}

Value shifts_all_out(Value count) {
  return (count < 0) | (count >= 8 * element_size(count.dtype()));
}

Value shift_left(Value x, Value count) {
  const Value shifted = x << count;
  return where(shifts_all_out(count), 0, shifted);
}

// The primitive shifts zeros in, which become ones when a negative number is inverted around it.
Value shift_right(Value x, Value count) {
  const Value sign = -convert(x < 0, x.dtype());
  const Value shifted = (x ^ sign) >> count;
  return where(shifts_all_out(count), 0, shifted) ^ sign;
}

// Selects, since maximum() would lose the second derivative where the operands tie.
Value logaddexp(Value a, Value b) {
  const Value first = a > b;
  const Value larger = where(first, a, b);
  const Value gap = where(first, b, a) - larger;
  return larger + log1p(exp(where(eq(a, b) & is_inf(a), 0, gap)));
}

Value xlogy(Value x, Value y) {
  const Value vanishes = eq(x, 0);
  const Value product = x * log(where(vanishes & ((y <= 0) | is_inf(y)), 1, y));
  // Adding 0 makes -0 into 0, and keeps the gradient.
  return where(vanishes, product + 0, product);
}

// From the nearer end, so that both ends are exact.
Value lerp(const Call& call) {
  const DType dtype = promoted_type(call, Domain::Reals);
  const Value start = operand(call["input"], dtype);
  const Value end = operand(call["end"], dtype);
  const Value weight = operand(call["weight"], dtype);
  const Value near_start = abs(weight) < 0.5;
  const Value step = where(near_start, weight, weight - 1) * (end - start);
  return convert(where(near_start, start, end) + step, dtype);
}

Value fmax(Term a, Term b) { return where((a >= b) | ne(b, b), a, b); }
Value fmin(Term a, Term b) { return where((a <= b) | ne(b, b), a, b); }

// Unlike maximum() and minimum(), these give the whole gradient to `x` when it equals the bound.
Value at_least(Term x, Term bound) { return where((x < bound) | ne(bound, bound), bound, x); }
Value at_most(Term x, Term bound) { return where((x > bound) | ne(bound, bound), bound, x); }

Value clamp(const Call& call) {
  const DType dtype = promoted_type(call);
  const Value x = convert(call["input"], dtype);
  const Value raised = at_least(x, convert(call["min"], dtype));
  return at_most(raised, convert(call["max"], dtype));
}

Value where_op(const Call& call) {
  const DType dtype = promoted_type(call);
  const Value condition = call["condition"];
  if (condition.dtype() != DType::Bool) {
    call.refuse("condition must be bool, but is {}", condition.dtype());
  }
  const Value a = convert(call["input"], dtype);
  return where(condition, a, convert(call["other"], dtype));
}

Value isclose(const Call& call) {
  DType dtype = compute_type(promoted_type(call));
  if (!is_floating_point(dtype)) dtype = DType::Float64;
  const Value a = convert(call["input"], dtype);
  const Value b = convert(call["other"], dtype);
  const Value error = abs(a - b);
  const Value allowed = convert(call["atol"], dtype) + convert(call["rtol"], dtype) * abs(b);
  const Value close = eq(a, b) | ((error <= allowed) & (error < full_like(error, highest(dtype))));
  return call.get<bool>("equal_nan") ? close | (is_nan(a) & is_nan(b)) : close;
}

}  // namespace

void list_binary(Table& table) {
  using enum Domain;
  const ArgTuple scaled = {"input", "other", {"alpha", kOptional}};
  add_arithmetic(table, "add", Any, [](Value a, Value b) { return a + b; }, scaled);
  add_arithmetic(table, "sub", Numbers, [](Value a, Value b) { return a - b; }, scaled);
  add_arithmetic(table, "mul", Any, [](Value a, Value b) { return a * b; });
  add_division(table, "div", [](Value a, Value b) { return a / b; });
  add_division(table, "floor_divide", floor_divide);
  add_division(table, "trunc_divide", [](Value a, Value b) { return trunc(a / b); });
  add_division(table, "fmod", [](Value a, Value b) { return a % b; });
  add_division(table, "remainder", remainder);
  add_arithmetic(table, "pow", Numbers, power);
  add_arithmetic(table, "atan2", Reals, [](Value a, Value b) { return atan2(a, b); });
  add_arithmetic(table, "hypot", Reals, [](Value a, Value b) { return hypot(a, b); });
  add_arithmetic(table, "logaddexp", Reals, logaddexp);
  add_arithmetic(table, "xlogy", Reals, xlogy);
  add_arithmetic(table, "bitwise_left_shift", Integers, shift_left);
  add_arithmetic(table, "bitwise_right_shift", Integers, shift_right);
  add_accumulating(table, "addcmul", Numbers, operator*);
  add_accumulating(table, "addcdiv", Reals, operator/);

  add_exact(table, "maximum", Any, maximum);
  add_exact(table, "minimum", Any, minimum);
  add_exact(table, "fmax", Any, fmax);
  add_exact(table, "fmin", Any, fmin);
  add_exact(table, "copysign", Reals, copysign);
  add_exact(table, "clamp_min", Any, at_least);
  add_exact(table, "clamp_max", Any, at_most);
  add_comparison(table, "eq", eq);
  add_comparison(table, "ne", ne);
  add_comparison(table, "lt", operator<);
  add_comparison(table, "le", operator<=);
  add_comparison(table, "gt", operator>);
  add_comparison(table, "ge", operator>=);
  add_exact(table, "bitwise_and", Bits, operator&);
  add_exact(table, "bitwise_or", Bits, operator|);
  add_exact(table, "bitwise_xor", Bits, operator^);
  add_logical(table, "logical_and", operator&);
  add_logical(table, "logical_or", operator|);
  add_logical(table, "logical_xor", operator^);

  const AttributeSpec dtype = attribute<DType>("dtype");
  table.add("fixed_pow", {"input"}, {dtype, attribute<std::int64_t>("exponent")}, fixed_power);
  table.add("clamp", {"input", "min", "max"}, {dtype}, clamp);
  table.add("lerp", {"input", "end", "weight"}, {dtype}, lerp);
  table.add("where", {"condition", "input", "other"}, {dtype}, where_op);
  table.add("isclose", {"input", "other", "rtol", "atol"}, {dtype, attribute<bool>("equal_nan")},
            isclose);
}

}  // namespace weft::ir::ops
