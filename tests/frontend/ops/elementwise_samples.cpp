#include <weft/functional.h>
#include <weft/ops.h>

#include <cmath>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

Data bools(const std::vector<double>& values) { return {{values.size()}, values, DType::Bool}; }
Data integers(const std::vector<double>& values) { return {{values.size()}, values, DType::Int64}; }

Row unary(const char* op, Tensor (*function)(const Tensor&), const Data& input,
          double (*reference)(double), std::source_location at = std::source_location::current()) {
  Data expected = input;
  for (double& value : expected.values) value = reference(value);
  const auto call = [function](const Tensors& x) { return Tensors{function(x[0])}; };
  return Row(op, call, std::string("torch.") + op + "(x[0])", {input}, at)
      .gives(expected)
      .elementwise();
}

}  // namespace

SAMPLES(elementwise) {
  const Data mixed = line({-1.5, -0.25, 0.75, 2.5});
  const Data positive = line({0.25, 1, 2.5});
  const Data column{{2, 1}, {1.5, -5}};
  const Data row = line({2, -4});
  const auto table = [](const std::vector<double>& values) { return Data{{2, 2}, values}; };
  const Data ramp = line({1, 2, 3});
  const Data twos = line({2, 2, 2});
  const Data bits = line({12, -1});
  const Data mask = line({10, 6});
  return {
      unary("neg", neg, mixed, [](double x) { return -x; }),
      unary("abs", abs, mixed, std::fabs),
      unary("floor", floor, mixed, std::floor),
      unary("ceil", ceil, mixed, std::ceil),
      unary("exp", exp, mixed, std::exp),
      unary("log", log, positive, std::log),
      unary("log1p", log1p, positive, std::log1p),
      unary("sqrt", sqrt, positive, std::sqrt),
      unary("rsqrt", rsqrt, positive, [](double x) { return std::pow(x, -0.5); }),
      unary("reciprocal", reciprocal, mixed, [](double x) { return 1 / x; }),
      unary("sin", sin, mixed, std::sin),
      unary("cos", cos, mixed, std::cos),
      unary("tanh", tanh, mixed, std::tanh),
      unary("erf", erf, mixed, std::erf),
      unary("sigmoid", sigmoid, mixed, [](double x) { return (1 + std::tanh(x / 2)) / 2; }),
      Row("relu", CALL(relu(x[0])), "x[0].relu()", {mixed})
          .gives(line({0, 0, 0.75, 2.5}))
          .elementwise(),
      Row("isnan", CALL(isnan(x[0])), "x[0].isnan()", {line({1, NAN, INFINITY})})
          .gives(bools({0, 1, 0}))
          .elementwise(),
      Row("logical_not", CALL(logical_not(x[0])), "x[0].logical_not()", {line({0, 0.5})})
          .gives(bools({1, 0}))
          .elementwise(),
      Row("bitwise_not", CALL(~x[0]), "~x[0]", {bits})
          .gives(integers({-13, 0}))
          .elementwise()
          .in(DType::Int64),
      Row("bitwise_not", CALL(~x[0]), "~x[0]", {bools({0, 1})}).gives(bools({1, 0})).elementwise(),

      Row("add", CALL(x[0] + x[1]), "x[0] + x[1]", {column, row})
          .gives(table({3.5, -2.5, -3, -9}))
          .elementwise(),
      Row("add", CALL(add(x[0], x[1], {.alpha = 0.5})), "torch.add(*x, alpha=0.5)", {column, row})
          .gives(table({2.5, -0.5, -4, -7}))
          .elementwise(),
      Row("add", CALL(x[0] + x[1]), "x[0] + x[1]", {bools({0, 1, 1}), bools({0, 0, 1})})
          .gives(bools({0, 1, 1}))
          .elementwise(),
      Row("sub", CALL(x[0] - x[1]), "x[0] - x[1]", {column, row})
          .gives(table({-0.5, 5.5, -7, -1}))
          .elementwise(),
      Row("sub", CALL(1 - x[0]), "1 - x[0]", {row})
          .gives(line({-1, 5}))
          .elementwise()
          .differs("bool", "a bool may be subtracted from a number"),
      Row("mul", CALL(x[0] * x[1]), "x[0] * x[1]", {column, row})
          .gives(table({3, -6, -10, 20}))
          .elementwise(),
      Row("mul", CALL(x[0] * x[0]), "x[0] * x[0]", {row}).gives(line({4, 16})).elementwise(),
      Row("div", CALL(x[0] / x[1]), "x[0] / x[1]", {column, row})
          .gives(table({0.75, -0.375, -2.5, 1.25}))
          .elementwise(),
      Row("div", CALL(1 / x[0]), "1 / x[0]", {row}).gives(line({0.5, -0.25})).elementwise(),
      Row("floor_divide", CALL(floor_divide(x[0], x[1])), "x[0] // x[1]", {column, row})
          .gives(table({0, -1, -3, 1}))
          .elementwise(),
      Row("remainder", CALL(x[0] % x[1]), "x[0] % x[1]", {column, row})
          .gives(table({1.5, -2.5, 1, -1}))
          .elementwise(),
      Row("pow", CALL(pow(x[0], x[1])), "x[0] ** x[1]", {line({4, 2}), line({0.5, -2})})
          .gives(line({2, 0.25}))
          .elementwise(),
      Row("pow", CALL(pow(x[0], 5)), "x[0] ** 5", {line({-1.5})})
          .gives(line({-7.59375}))
          .elementwise(),
      Row("pow", CALL(pow(2, x[0])), "2 ** x[0]", {row}).gives(line({4, 0.0625})).elementwise(),
      Row("pow", CALL(pow(x[0], x[1])), "x[0] ** x[1]",
          {integers({3, -2, -1, 2, 0, 1, 2}), integers({5, 7, 101, -1, 0, -3, 40})})
          .gives(integers({243, -128, -1, 0, 1, 1, 0x1p40})),
      Row("fixed_pow", CALL(pow(x[0], 3)), "x[0] ** 3", {row}).gives(line({8, -64})).elementwise(),
      Row("maximum", CALL(maximum(x[0], x[1])), "torch.maximum(*x)", {column, row})
          .gives(table({2, 1.5, 2, -4}))
          .elementwise(),
      Row("minimum", CALL(minimum(x[0], x[1])), "torch.minimum(*x)", {column, row})
          .gives(table({1.5, -4, -5, -5}))
          .elementwise(),
      Row("clamp", CALL(clamp(x[0], -1, 1)), "x[0].clamp(-1, 1)", {mixed})
          .gives(line({-1, -0.25, 0.75, 1}))
          .elementwise()
          .differs("uint8", "a bound must fit the dtype"),
      Row("clamp_min", CALL(clamp(x[0], 0.5)), "x[0].clamp(0.5)", {mixed})
          .gives(line({0.5, 0.5, 0.75, 2.5}))
          .elementwise(),
      Row("clamp_max", CALL(clamp(x[0], {}, 0.5)), "x[0].clamp(None, 0.5)", {mixed})
          .gives(line({-1.5, -0.25, 0.5, 0.5}))
          .elementwise(),
      Row("where", CALL(where(x[0], x[1], x[2])), "torch.where(*x)", {bools({1, 0}), column, row})
          .gives(table({1.5, -4, -5, -4}))
          .elementwise(),

      Row("eq", CALL(x[0] == x[1]), "x[0] == x[1]", {ramp, twos})
          .gives(bools({0, 1, 0}))
          .elementwise(),
      Row("ne", CALL(x[0] != x[1]), "x[0] != x[1]", {ramp, twos})
          .gives(bools({1, 0, 1}))
          .elementwise(),
      Row("lt", CALL(x[0] < x[1]), "x[0] < x[1]", {ramp, twos})
          .gives(bools({1, 0, 0}))
          .elementwise(),
      Row("le", CALL(x[0] <= 2), "x[0] <= 2", {ramp}).gives(bools({1, 1, 0})).elementwise(),
      Row("gt", CALL(2 < x[0]), "2 < x[0]", {ramp}).gives(bools({0, 0, 1})).elementwise(),
      Row("ge", CALL(x[0] >= 1.5), "x[0] >= 1.5", {integers({1, 2})})
          .gives(bools({0, 1}))
          .elementwise(),
      Row("bitwise_and", CALL(x[0] & x[1]), "x[0] & x[1]", {bits, mask})
          .gives(integers({8, 6}))
          .elementwise()
          .in(DType::Int64),
      Row("bitwise_or", CALL(x[0] | x[1]), "x[0] | x[1]", {bits, mask})
          .gives(integers({14, -1}))
          .elementwise()
          .in(DType::Int64),
      Row("bitwise_xor", CALL(x[0] ^ x[1]), "x[0] ^ x[1]", {bits, mask})
          .gives(integers({6, -7}))
          .elementwise()
          .in(DType::Int64),
      Row("isclose", CALL(isclose(x[0], x[1], {.rtol = 0.1})), "torch.isclose(*x, rtol=0.1)",
          {line({1, 1, INFINITY, 1, NAN}), line({1.0625, 1.25, INFINITY, INFINITY, NAN})})
          .gives(bools({1, 0, 1, 0, 0}))
          .elementwise()
          .differs("mixed", "two dtypes promote"),
  };
}

}  // namespace weft::test
