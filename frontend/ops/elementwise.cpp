#include <weft/ops.h>

#include <cmath>
#include <string_view>

#include "frontend/ops/record.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"
#include "runtime/types/number_range.h"
#include "tracer/ops/unary.h"

namespace weft {
namespace {

using ops::autocast_up;
using ops::record;
using ops::result_type;

using ops::as_any_number;
using ops::as_element;
using ops::as_operand;
using ops::as_wrapping_operand;

using NumberCheck = Scalar (*)(std::string_view op, Scalar value, DType dtype);

dispatch::Operand checked(NumberCheck check, std::string_view op, const Tensor& tensor,
                          DType dtype) {
  if (check != as_any_number && tensor.defined() && tensor.dtype() != dtype) {
    const NumberCheck element = as_element;
    ops::check_narrowing(op, tensor, dtype,
                         {.wraps = check == as_wrapping_operand, .exact = check != element});
  }
  return tensor;
}

dispatch::Operand checked(NumberCheck check, std::string_view op, Scalar value, DType dtype) {
  return check(op, value, dtype);
}

template <ir::OpName Name, NumberCheck Check, typename... Operands>
Tensor record_in(DType dtype, const Operands&... operands) {
  return record<Name>({checked(Check, Name.text, operands, dtype)...}, {dtype});
}

template <ir::OpName Name, NumberCheck Check = as_operand, typename A, typename B>
Tensor binary(const A& input, const B& other) {
  return record_in<Name, Check>(result_type(input, other), input, other);
}

template <ir::OpName Name, typename B>
Tensor comparison(const Tensor& input, const B& other) {
  return binary<Name, as_any_number>(input, other);
}

template <ir::OpName Name, typename A, typename B>
Tensor real_binary(const A& input, const B& other) {
  return record_in<Name, as_operand>(ir::ops::real_type_for(result_type(input, other)), input,
                                     other);
}

// Only the integer 1, the default, drops the product: a real `alpha` never changes the program.
template <ir::OpName Name>
Tensor scaled_binary(const Tensor& input, const Tensor& other, Scalar alpha) {
  if (!alpha.is_floating_point() && alpha.to<double>() == 1) {
    return binary<Name, as_wrapping_operand>(input, other);
  }
  const DType dtype = result_type(input, other);
  if (alpha.is_floating_point() && !is_floating_point(dtype)) {
    fail("{}: alpha must be an integer, since the operands promote to {}", Name.text, dtype);
  }
  return record_in<Name, as_wrapping_operand>(dtype, input, other, alpha);
}

template <typename A, typename B>
Tensor divide(const A& input, const B& other, const DivOptions& options) {
  if (options.rounding_mode == RoundingMode::Floor) return binary<"floor_divide">(input, other);
  if (options.rounding_mode == RoundingMode::Trunc) return binary<"trunc_divide">(input, other);
  return real_binary<"div">(input, other);
}

template <ir::OpName Name>
Tensor accumulate(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  return record_in<Name, as_wrapping_operand>(result_type(input, a, b), input, a, b, value);
}

// A null bound is none.
template <typename Bound>
Tensor clamp_between(const Tensor& input, const Bound* min, const Bound* max) {
  if (min == nullptr && max == nullptr) fail("clamp: at least one of min and max must be given");
  if (max == nullptr) return binary<"clamp_min", as_element>(input, *min);
  if (min == nullptr) return binary<"clamp_max", as_element>(input, *max);
  return record_in<"clamp", as_element>(result_type(input, *min, *max), input, *min, *max);
}

template <typename A, typename B>
Tensor choose(const Tensor& condition, const A& input, const B& other) {
  return record_in<"where", as_element>(result_type(input, other), condition, input, other);
}

}  // namespace

Tensor neg(const Tensor& input) { return record<"neg">({input}); }
Tensor abs(const Tensor& input) { return record<"abs">({input}); }
Tensor floor(const Tensor& input) { return record<"floor">({input}); }
Tensor ceil(const Tensor& input) { return record<"ceil">({input}); }
Tensor sqrt(const Tensor& input) { return record<"sqrt">({input}); }
Tensor sin(const Tensor& input) { return record<"sin">({input}); }
Tensor cos(const Tensor& input) { return record<"cos">({input}); }
Tensor tanh(const Tensor& input) { return record<"tanh">({input}); }
Tensor erf(const Tensor& input) { return record<"erf">({input}); }
Tensor sigmoid(const Tensor& input) { return record<"sigmoid">({input}); }
Tensor bitwise_not(const Tensor& input) { return record<"bitwise_not">({input}); }
Tensor logical_not(const Tensor& input) { return record<"logical_not">({input}); }
Tensor isnan(const Tensor& input) { return record<"isnan">({input}); }
Tensor isinf(const Tensor& input) { return record<"isinf">({input}); }
Tensor isposinf(const Tensor& input) { return record<"isposinf">({input}); }
Tensor isneginf(const Tensor& input) { return record<"isneginf">({input}); }
Tensor isfinite(const Tensor& input) { return record<"isfinite">({input}); }
Tensor signbit(const Tensor& input) { return record<"signbit">({input}); }
Tensor trunc(const Tensor& input) { return record<"trunc">({input}); }
Tensor frac(const Tensor& input) { return record<"frac">({input}); }
Tensor sign(const Tensor& input) { return record<"sign">({input}); }
Tensor exp2(const Tensor& input) { return record<"exp2">({input}); }
Tensor atan(const Tensor& input) { return record<"atan">({input}); }
Tensor asinh(const Tensor& input) { return record<"asinh">({input}); }
Tensor acosh(const Tensor& input) { return record<"acosh">({input}); }
Tensor atanh(const Tensor& input) { return record<"atanh">({input}); }
Tensor erfc(const Tensor& input) { return record<"erfc">({input}); }
Tensor deg2rad(const Tensor& input) { return record<"deg2rad">({input}); }
Tensor rad2deg(const Tensor& input) { return record<"rad2deg">({input}); }

Tensor exp(const Tensor& input) { return record<"exp">({autocast_up(input)}); }
Tensor log(const Tensor& input) { return record<"log">({autocast_up(input)}); }
Tensor log1p(const Tensor& input) { return record<"log1p">({autocast_up(input)}); }
Tensor expm1(const Tensor& input) { return record<"expm1">({autocast_up(input)}); }
Tensor log2(const Tensor& input) { return record<"log2">({autocast_up(input)}); }
Tensor log10(const Tensor& input) { return record<"log10">({autocast_up(input)}); }
Tensor tan(const Tensor& input) { return record<"tan">({autocast_up(input)}); }
Tensor asin(const Tensor& input) { return record<"asin">({autocast_up(input)}); }
Tensor acos(const Tensor& input) { return record<"acos">({autocast_up(input)}); }
Tensor sinh(const Tensor& input) { return record<"sinh">({autocast_up(input)}); }
Tensor cosh(const Tensor& input) { return record<"cosh">({autocast_up(input)}); }
Tensor erfinv(const Tensor& input) { return record<"erfinv">({autocast_up(input)}); }
Tensor lgamma(const Tensor& input) { return record<"lgamma">({autocast_up(input)}); }
Tensor digamma(const Tensor& input) { return record<"digamma">({autocast_up(input)}); }
Tensor rsqrt(const Tensor& input) { return record<"rsqrt">({autocast_up(input)}); }
Tensor reciprocal(const Tensor& input) { return record<"reciprocal">({autocast_up(input)}); }

Tensor round(const Tensor& input, const RoundOptions& options) {
  if (options.decimals == 0) return record<"round">({input});
  const Scalar scale = std::pow(10.0, std::abs(static_cast<double>(options.decimals)));
  const Scalar one = 1.0;
  return record<"round_decimals">(
      {input, options.decimals > 0 ? scale : one, options.decimals > 0 ? one : scale});
}

Tensor logit(const Tensor& input, const LogitOptions& options) {
  return options.eps ? record<"clamped_logit">({input, Scalar(*options.eps)})
                     : record<"logit">({input});
}

Tensor nan_to_num(const Tensor& input, const NanToNumOptions& options) {
  // Integers have nothing to replace.
  const DType dtype = is_floating_point(result_type(input)) ? input.dtype() : DType::Float64;
  const double largest = largest_finite(dtype);
  const auto element = [&](double value) { return as_element("nan_to_num", value, dtype); };
  return record<"nan_to_num">({input, element(options.nan),
                               element(options.posinf.value_or(largest)),
                               element(options.neginf.value_or(-largest))});
}

Tensor square(const Tensor& input) { return pow(input, 2); }

Tensor add(const Tensor& input, const Tensor& other, const AddOptions& options) {
  return scaled_binary<"add">(input, other, options.alpha);
}
Tensor add(const Tensor& input, Scalar other) {
  return binary<"add", as_wrapping_operand>(input, other);
}

Tensor sub(const Tensor& input, const Tensor& other, const AddOptions& options) {
  return scaled_binary<"sub">(input, other, options.alpha);
}
Tensor sub(const Tensor& input, Scalar other) {
  return binary<"sub", as_wrapping_operand>(input, other);
}
Tensor sub(Scalar input, const Tensor& other) {
  return binary<"sub", as_wrapping_operand>(input, other);
}

Tensor div(const Tensor& input, const Tensor& other, const DivOptions& options) {
  return divide(input, other, options);
}
Tensor div(const Tensor& input, Scalar other, const DivOptions& options) {
  return divide(input, other, options);
}
Tensor div(Scalar input, const Tensor& other, const DivOptions& options) {
  return divide(input, other, options);
}

Tensor mul(const Tensor& input, const Tensor& other) {
  return binary<"mul", as_wrapping_operand>(input, other);
}
Tensor mul(const Tensor& input, Scalar other) {
  return binary<"mul", as_wrapping_operand>(input, other);
}
Tensor floor_divide(const Tensor& input, const Tensor& other) {
  return binary<"floor_divide">(input, other);
}
Tensor floor_divide(const Tensor& input, Scalar other) {
  return binary<"floor_divide">(input, other);
}
Tensor remainder(const Tensor& input, const Tensor& other) {
  return binary<"remainder">(input, other);
}
Tensor remainder(const Tensor& input, Scalar other) { return binary<"remainder">(input, other); }
Tensor remainder(Scalar input, const Tensor& other) { return binary<"remainder">(input, other); }
Tensor maximum(const Tensor& input, const Tensor& other) {
  return binary<"maximum", as_element>(input, other);
}
Tensor maximum(const Tensor& input, Scalar other) {
  return binary<"maximum", as_element>(input, other);
}
Tensor minimum(const Tensor& input, const Tensor& other) {
  return binary<"minimum", as_element>(input, other);
}
Tensor minimum(const Tensor& input, Scalar other) {
  return binary<"minimum", as_element>(input, other);
}

Tensor fmod(const Tensor& input, const Tensor& other) { return binary<"fmod">(input, other); }
Tensor fmod(const Tensor& input, Scalar other) { return binary<"fmod">(input, other); }
Tensor fmax(const Tensor& input, const Tensor& other) { return binary<"fmax">(input, other); }
Tensor fmin(const Tensor& input, const Tensor& other) { return binary<"fmin">(input, other); }

Tensor atan2(const Tensor& input, const Tensor& other) {
  return real_binary<"atan2">(input, other);
}
Tensor hypot(const Tensor& input, const Tensor& other) {
  return real_binary<"hypot">(input, other);
}
Tensor logaddexp(const Tensor& input, const Tensor& other) {
  return real_binary<"logaddexp">(input, other);
}
Tensor copysign(const Tensor& input, const Tensor& other) {
  return real_binary<"copysign">(input, other);
}
Tensor copysign(const Tensor& input, Scalar other) { return real_binary<"copysign">(input, other); }
Tensor xlogy(const Tensor& input, const Tensor& other) {
  return real_binary<"xlogy">(input, other);
}
Tensor xlogy(const Tensor& input, Scalar other) { return real_binary<"xlogy">(input, other); }
Tensor xlogy(Scalar input, const Tensor& other) { return real_binary<"xlogy">(input, other); }

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const AddcOptions& options) {
  return accumulate<"addcmul">(input, tensor1, tensor2, options.value);
}
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const AddcOptions& options) {
  return accumulate<"addcdiv">(input, tensor1, tensor2, options.value);
}
Tensor lerp(const Tensor& input, const Tensor& end, const Tensor& weight) {
  return record<"lerp">({input, end, weight}, {result_type(input, end, weight)});
}
Tensor lerp(const Tensor& input, const Tensor& end, Scalar weight) {
  return record_in<"lerp", as_operand>(result_type(input, end), input, end, weight);
}

Tensor eq(const Tensor& input, const Tensor& other) { return comparison<"eq">(input, other); }
Tensor eq(const Tensor& input, Scalar other) { return comparison<"eq">(input, other); }
Tensor ne(const Tensor& input, const Tensor& other) { return comparison<"ne">(input, other); }
Tensor ne(const Tensor& input, Scalar other) { return comparison<"ne">(input, other); }
Tensor lt(const Tensor& input, const Tensor& other) { return comparison<"lt">(input, other); }
Tensor lt(const Tensor& input, Scalar other) { return comparison<"lt">(input, other); }
Tensor le(const Tensor& input, const Tensor& other) { return comparison<"le">(input, other); }
Tensor le(const Tensor& input, Scalar other) { return comparison<"le">(input, other); }
Tensor gt(const Tensor& input, const Tensor& other) { return comparison<"gt">(input, other); }
Tensor gt(const Tensor& input, Scalar other) { return comparison<"gt">(input, other); }
Tensor ge(const Tensor& input, const Tensor& other) { return comparison<"ge">(input, other); }
Tensor ge(const Tensor& input, Scalar other) { return comparison<"ge">(input, other); }
Tensor bitwise_and(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_and", as_wrapping_operand>(input, other);
}
Tensor bitwise_and(const Tensor& input, Scalar other) {
  return binary<"bitwise_and", as_wrapping_operand>(input, other);
}
Tensor bitwise_or(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_or", as_wrapping_operand>(input, other);
}
Tensor bitwise_or(const Tensor& input, Scalar other) {
  return binary<"bitwise_or", as_wrapping_operand>(input, other);
}
Tensor bitwise_xor(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_xor", as_wrapping_operand>(input, other);
}
Tensor bitwise_xor(const Tensor& input, Scalar other) {
  return binary<"bitwise_xor", as_wrapping_operand>(input, other);
}
Tensor bitwise_left_shift(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_left_shift">(input, other);
}
Tensor bitwise_left_shift(const Tensor& input, Scalar other) {
  return binary<"bitwise_left_shift">(input, other);
}
Tensor bitwise_left_shift(Scalar input, const Tensor& other) {
  return binary<"bitwise_left_shift">(input, other);
}
Tensor bitwise_right_shift(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_right_shift">(input, other);
}
Tensor bitwise_right_shift(const Tensor& input, Scalar other) {
  return binary<"bitwise_right_shift">(input, other);
}
Tensor bitwise_right_shift(Scalar input, const Tensor& other) {
  return binary<"bitwise_right_shift">(input, other);
}
Tensor logical_and(const Tensor& input, const Tensor& other) {
  return record<"logical_and">({input, other});
}
Tensor logical_or(const Tensor& input, const Tensor& other) {
  return record<"logical_or">({input, other});
}
Tensor logical_xor(const Tensor& input, const Tensor& other) {
  return record<"logical_xor">({input, other});
}

Tensor pow(const Tensor& input, const Tensor& exponent) {
  return binary<"pow">(autocast_up(input), autocast_up(exponent));
}

Tensor pow(const Tensor& input, Scalar exponent) {
  const Tensor base = autocast_up(input);
  if (!exponent.is_floating_point() && exponent.fits<std::int64_t>()) {
    const auto n = exponent.to<std::int64_t>();
    const DType dtype = result_type(base, exponent);
    if (n >= 2 && n <= 4) return record<"fixed_pow">({base}, {dtype, n});
    if (n < 0 && !is_floating_point(dtype)) {
      fail("pow: {} cannot be raised to the negative integer {}; use a real exponent", dtype, n);
    }
  }
  return binary<"pow">(base, exponent);
}

Tensor pow(Scalar input, const Tensor& exponent) {
  return binary<"pow">(input, autocast_up(exponent));
}

Tensor clamp(const Tensor& input, std::optional<Scalar> min, std::optional<Scalar> max) {
  return clamp_between(input, min ? &*min : nullptr, max ? &*max : nullptr);
}
Tensor clamp(const Tensor& input, const Tensor& min, const Tensor& max) {
  return clamp_between(input, min.defined() ? &min : nullptr, max.defined() ? &max : nullptr);
}
Tensor clamp_min(const Tensor& input, const Tensor& min) {
  return binary<"clamp_min", as_element>(input, min);
}
Tensor clamp_min(const Tensor& input, Scalar min) {
  return binary<"clamp_min", as_element>(input, min);
}
Tensor clamp_max(const Tensor& input, const Tensor& max) {
  return binary<"clamp_max", as_element>(input, max);
}
Tensor clamp_max(const Tensor& input, Scalar max) {
  return binary<"clamp_max", as_element>(input, max);
}

Tensor where(const Tensor& condition, const Tensor& input, const Tensor& other) {
  return choose(condition, input, other);
}
Tensor where(const Tensor& condition, const Tensor& input, Scalar other) {
  return choose(condition, input, other);
}
Tensor where(const Tensor& condition, Scalar input, const Tensor& other) {
  return choose(condition, input, other);
}
Tensor where(const Tensor& condition, Scalar input, Scalar other) {
  return choose(condition, input, other);
}

Tensor isclose(const Tensor& input, const Tensor& other, const CloseOptions& options) {
  return record<"isclose">({input, other, Scalar(options.rtol), Scalar(options.atol)},
                           {result_type(input, other), options.equal_nan});
}

bool allclose(const Tensor& input, const Tensor& other, const CloseOptions& options,
              std::source_location at) {
  Tensor answer;
  dispatch::as_one_program([&] { answer = all(isclose(input, other, options)); });
  return answer.item<bool>(at);
}

bool equal(const Tensor& input, const Tensor& other, std::source_location at) {
  if (input.shape() != other.shape()) return false;
  Tensor answer;
  dispatch::as_one_program([&] { answer = all(eq(input, other)); });
  return answer.item<bool>(at);
}

}  // namespace weft
