#include <weft/ops.h>

#include "frontend/ops/promotion.h"
#include "frontend/ops/record.h"
#include "runtime/check.h"

namespace weft {
namespace {

using ops::autocast_up;
using ops::record;
using ops::result_type;

template <ir::OpName Name, typename A, typename B>
Tensor binary(const A& input, const B& other) {
  return record<Name>({input, other}, {result_type(input, other)});
}

// Only the integer 1, the default, drops the product: a real `alpha` never changes the program.
template <ir::OpName Name>
Tensor scaled_binary(const Tensor& input, const Tensor& other, Scalar alpha) {
  if (!alpha.is_floating_point() && alpha.to<std::int64_t>() == 1)
    return binary<Name>(input, other);
  const DType dtype = result_type(input, other);
  if (alpha.is_floating_point() && !is_floating_point(dtype)) {
    fail("{}: alpha must be an integer, since the operands promote to {}", Name.text, dtype);
  }
  return record<Name>({input, other, alpha}, {dtype});
}

template <typename A, typename B>
Tensor divide(const A& input, const B& other) {
  const DType dtype = result_type(input, other);
  return record<"div">({input, other}, {is_floating_point(dtype) ? dtype : DType::Float32});
}

template <typename A, typename B>
Tensor choose(const Tensor& condition, const A& input, const B& other) {
  return record<"where">({condition, input, other}, {result_type(input, other)});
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

Tensor exp(const Tensor& input) { return record<"exp">({autocast_up(input)}); }
Tensor log(const Tensor& input) { return record<"log">({autocast_up(input)}); }
Tensor log1p(const Tensor& input) { return record<"log1p">({autocast_up(input)}); }
Tensor rsqrt(const Tensor& input) { return record<"rsqrt">({autocast_up(input)}); }
Tensor reciprocal(const Tensor& input) { return record<"reciprocal">({autocast_up(input)}); }

Tensor square(const Tensor& input) { return pow(input, 2); }

Tensor add(const Tensor& input, const Tensor& other, const AddOptions& options) {
  return scaled_binary<"add">(input, other, options.alpha);
}
Tensor add(const Tensor& input, Scalar other) { return binary<"add">(input, other); }

Tensor sub(const Tensor& input, const Tensor& other, const AddOptions& options) {
  return scaled_binary<"sub">(input, other, options.alpha);
}
Tensor sub(const Tensor& input, Scalar other) { return binary<"sub">(input, other); }
Tensor sub(Scalar input, const Tensor& other) { return binary<"sub">(input, other); }

Tensor div(const Tensor& input, const Tensor& other) { return divide(input, other); }
Tensor div(const Tensor& input, Scalar other) { return divide(input, other); }
Tensor div(Scalar input, const Tensor& other) { return divide(input, other); }

Tensor mul(const Tensor& input, const Tensor& other) { return binary<"mul">(input, other); }
Tensor mul(const Tensor& input, Scalar other) { return binary<"mul">(input, other); }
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
Tensor maximum(const Tensor& input, const Tensor& other) { return binary<"maximum">(input, other); }
Tensor maximum(const Tensor& input, Scalar other) { return binary<"maximum">(input, other); }
Tensor minimum(const Tensor& input, const Tensor& other) { return binary<"minimum">(input, other); }
Tensor minimum(const Tensor& input, Scalar other) { return binary<"minimum">(input, other); }

Tensor eq(const Tensor& input, const Tensor& other) { return binary<"eq">(input, other); }
Tensor eq(const Tensor& input, Scalar other) { return binary<"eq">(input, other); }
Tensor ne(const Tensor& input, const Tensor& other) { return binary<"ne">(input, other); }
Tensor ne(const Tensor& input, Scalar other) { return binary<"ne">(input, other); }
Tensor lt(const Tensor& input, const Tensor& other) { return binary<"lt">(input, other); }
Tensor lt(const Tensor& input, Scalar other) { return binary<"lt">(input, other); }
Tensor le(const Tensor& input, const Tensor& other) { return binary<"le">(input, other); }
Tensor le(const Tensor& input, Scalar other) { return binary<"le">(input, other); }
Tensor gt(const Tensor& input, const Tensor& other) { return binary<"gt">(input, other); }
Tensor gt(const Tensor& input, Scalar other) { return binary<"gt">(input, other); }
Tensor ge(const Tensor& input, const Tensor& other) { return binary<"ge">(input, other); }
Tensor ge(const Tensor& input, Scalar other) { return binary<"ge">(input, other); }
Tensor bitwise_and(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_and">(input, other);
}
Tensor bitwise_and(const Tensor& input, Scalar other) {
  return binary<"bitwise_and">(input, other);
}
Tensor bitwise_or(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_or">(input, other);
}
Tensor bitwise_or(const Tensor& input, Scalar other) { return binary<"bitwise_or">(input, other); }
Tensor bitwise_xor(const Tensor& input, const Tensor& other) {
  return binary<"bitwise_xor">(input, other);
}
Tensor bitwise_xor(const Tensor& input, Scalar other) {
  return binary<"bitwise_xor">(input, other);
}

Tensor pow(const Tensor& input, const Tensor& exponent) {
  return binary<"pow">(autocast_up(input), autocast_up(exponent));
}

Tensor pow(const Tensor& input, Scalar exponent) {
  const Tensor base = autocast_up(input);
  if (!exponent.is_floating_point()) {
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
  if (min && max) return record<"clamp">({input, *min, *max}, {result_type(input, *min, *max)});
  if (min) return binary<"clamp_min">(input, *min);
  if (max) return binary<"clamp_max">(input, *max);
  fail("clamp: at least one of min and max must be given");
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
