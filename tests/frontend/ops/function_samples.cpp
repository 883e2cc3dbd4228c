// The maths functions, and arithmetic beyond the operators.
#include <weft/ops.h>

#include <cmath>
#include <numbers>
#include <string>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

using enum DType;
using Here = std::source_location;

Row unary(const char* op, Tensor (*function)(const Tensor&), const Data& input,
          Here at = Here::current()) {
  const auto call = [function](const Tensors& x) { return Tensors{function(x[0])}; };
  return Row(op, call, std::string("torch.") + op + "(x[0])", {input}, at).elementwise();
}

Row binary(const char* op, Tensor (*function)(const Tensor&, const Tensor&), const Data& input,
           const Data& other, Here at = Here::current()) {
  const auto call = [function](const Tensors& x) { return Tensors{function(x[0], x[1])}; };
  return Row(op, call, std::string("torch.") + op + "(*x)", {input, other}, at).elementwise();
}

}  // namespace

SAMPLES(functions) {
  const Data unit = reals({2, 3}, -0.9, 0.9);
  const Data specials = line({NAN, INFINITY, -INFINITY, -0.0, 2});
  const char* corner = "the values are at corners";
  return {
      unary("exp2", exp2, reals()),
      unary("expm1", expm1, reals()),
      unary("log2", log2, positive()),
      unary("log10", log10, positive()),
      unary("tan", tan, unit),
      unary("asin", asin, unit),
      unary("acos", acos, unit),
      unary("atan", atan, reals()),
      unary("sinh", sinh, reals()),
      unary("cosh", cosh, reals()),
      unary("asinh", asinh, reals()),
      unary("acosh", acosh, reals({2, 3}, 1.2, 5)),
      unary("atanh", atanh, unit),
      unary("erfc", erfc, reals()),
      unary("erfinv", erfinv, unit),
      unary("deg2rad", deg2rad, line({180, -45}))
          .gives(line({std::numbers::pi, -std::numbers::pi / 4})),
      unary("rad2deg", rad2deg, unit),
      Row("logit", CALL(logit(x[0])), "x[0].logit()", {reals({2, 3}, 0.05, 0.95)}).elementwise(),
      Row("clamped_logit", CALL(logit(x[0], {.eps = 0.125})), "x[0].logit(0.125)",
          {reals({2, 3}, -0.25, 1.25)})
          .elementwise(),

      unary("trunc", trunc, line({-1.75, -0.25, 2.5})).gives(line({-1, 0, 2})),
      unary("frac", frac, line({-1.75, 2.5})).gives(line({-0.75, 0.5})),
      unary("sign", sign, line({-1.75, 2.5})).gives(line({-1, 1})),
      Row("round", CALL(round(x[0])), "x[0].round()", {line({-2.5, -0.5, 0.5, 1.5, 2.5, 2.75})})
          .gives(line({-2, 0, 0, 2, 2, 3}))
          .elementwise()
          .without("differences", corner),
      Row("round_decimals", CALL(round(x[0], {.decimals = 1}), round(x[0] * 16, {.decimals = -1})),
          "x[0].round(decimals=1), (x[0] * 16).round(decimals=-1)", {line({1.4375, -2.515625})})
          .gives(line({1.4, -2.5}))
          .gives(line({20, -40}))
          .elementwise(),
      Row("nan_to_num", CALL(nan_to_num(x[0])), "x[0].nan_to_num()", {reals()}).elementwise(),
      Row("nan_to_num", CALL(nan_to_num(x[0], {.nan = 1, .posinf = 3, .neginf = -4})),
          "x[0].nan_to_num(1, 3, -4)", {specials})
          .gives(line({1, 3, -4, 0, 2}))
          .elementwise()
          .without("differences", corner),
      unary("isinf", isinf, specials).gives(line({0, 1, 1, 0, 0}, Bool)),
      unary("isposinf", isposinf, specials).gives(line({0, 1, 0, 0, 0}, Bool)),
      unary("isneginf", isneginf, specials).gives(line({0, 0, 1, 0, 0}, Bool)),
      unary("isfinite", isfinite, specials).gives(line({0, 0, 0, 1, 1}, Bool)),
      unary("signbit", signbit, line({-0.0, 0, -3, 2})).gives(line({1, 0, 1, 0}, Bool)),
  };
}

SAMPLES(arithmetic) {
  const Data numerators = line({7.25, -7.25, 1.5});
  const Data divisors = line({2, 3, -4});
  const Data bits = line({5, -6, -6, 3});
  const Data counts = line({2, 1, 70, -1});
  const Data truths = line({0, 0, 2.5, -1});
  const Data others = line({0, 1, 0, 3});
  return {
      binary("fmod", fmod, numerators, divisors).gives(line({1.25, -1.25, 1.5})),
      Row("trunc_divide", CALL(div(x[0], x[1], {RoundingMode::Trunc})),
          "torch.div(*x, rounding_mode='trunc')", {numerators, divisors})
          .gives(line({3, -2, 0}))
          .elementwise(),
      Row("floor_divide", CALL(div(x[0], 2, {RoundingMode::Floor})),
          "x[0].div(2, rounding_mode='floor')", {numerators})
          .gives(line({3, -4, 0}))
          .elementwise(),
      binary("atan2", atan2, nonzero_reals(), nonzero_reals()),
      binary("hypot", hypot, line({3, -5}), line({4, 12})).gives(line({5, 13})),
      binary("copysign", copysign, nonzero_reals(), nonzero_reals()),
      binary("logaddexp", logaddexp, reals(), reals()),
      Row("logaddexp", CALL(logaddexp(x[0], x[1])), "torch.logaddexp(*x)",
          {line({1000, 0.5}), line({-1000, 0.5})})
          .gives(line({1000, 0.5 + std::numbers::ln2})),
      binary("xlogy", xlogy, reals(), positive()),
      Row("xlogy", CALL(xlogy(x[0], 2), xlogy(0, x[0])), "x[0].xlogy(2), torch.xlogy(0, x[0])",
          {nonzero_reals()})
          .elementwise(),
      binary("fmax", fmax, reals(), reals()),
      binary("fmin", fmin, reals(), reals()),
      Row("clamp", CALL(clamp(x[0], x[1], x[2])), "torch.clamp(*x)",
          {reals(), reals({2, 3}, -2, 0), reals({2, 3}, -1, 2)})
          .elementwise(),
      Row("clamp_min", CALL(clamp(x[0], x[1])), "torch.clamp(*x)", {reals(), reals()})
          .elementwise(),
      Row("clamp_max", CALL(clamp_max(x[0], x[1])), "torch.clamp_max(*x)", {reals(), reals()})
          .elementwise(),
      Row("clamp", CALL(clamp(x[0], Tensor(), Tensor())), "x[0].clamp()", {reals()})
          .refused("clamp: at least one"),
      Row("lerp", CALL(lerp(x[0], x[1], x[2])), "torch.lerp(*x)",
          {reals(), reals(), reals({2, 3}, -0.5, 1.5)})
          .elementwise()
          .differs("mixed", "lerp promotes"),
      Row("lerp", CALL(lerp(x[0], x[1], 0.75)), "torch.lerp(*x, 0.75)",
          {line({1, -2}), line({5, 0})})
          .gives(line({4, -0.5}))
          .elementwise()
          .differs("mixed", "lerp promotes"),
      Row("addcmul", CALL(addcmul(x[0], x[1], x[2], {.value = 2})), "torch.addcmul(*x, value=2)",
          {reals(), reals(), reals()})
          .elementwise(),
      Row("addcdiv", CALL(addcdiv(x[0], x[1], x[2], {.value = -0.5})),
          "torch.addcdiv(*x, value=-0.5)", {reals(), reals(), nonzero_reals()})
          .elementwise(),
      binary("logical_and", logical_and, truths, others).gives(line({0, 0, 0, 1}, Bool)),
      binary("logical_or", logical_or, truths, others).gives(line({0, 1, 1, 1}, Bool)),
      binary("logical_xor", logical_xor, truths, others).gives(line({0, 1, 1, 0}, Bool)),
      Row("bitwise_left_shift", CALL(x[0] << x[1]), "x[0] << x[1]", {bits, counts})
          .gives(line({20, -12, 0, 0}))
          .elementwise()
          .in(Int32),
      Row("bitwise_right_shift", CALL(x[0] >> x[1], x[0] >> 1), "x[0] >> x[1], x[0] >> 1",
          {bits, counts})
          .gives(line({1, -3, -1, 0}))
          .elementwise()
          .in(Int32),
      Row("bitwise_left_shift", CALL(x[0] << 1), "x[0] << 1", {reals()})
          .refused("must be integers"),
      Row("hypot", CALL(hypot(x[0], x[1])), "torch.hypot(*x)", {reals({2}), reals({3})})
          .refused("do not broadcast"),
  };
}

}  // namespace weft::test
