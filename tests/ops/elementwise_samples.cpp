#include <weft/functional.h>
#include <weft/ops.h>

#include <cmath>

#include "tests/ops/samples.h"

namespace weft::test {
namespace {

Data bools(const std::vector<double>& values) { return {{values.size()}, values, DType::Bool}; }
Data integers(const std::vector<double>& values) { return {{values.size()}, values, DType::Int64}; }
Data reals(const std::vector<double>& values) { return {{values.size()}, values}; }

OpSample unary(const char* op, Tensor (*function)(const Tensor&), const Data& input,
               double (*reference)(double)) {
  Data expected = input;
  for (double& value : expected.values) value = reference(value);
  return {op, [function](const Tensors& x) { return function(x[0]); }, {input}, expected};
}

}  // namespace

OpSamples elementwise_samples() {
  const Data mixed = reals({-1.5, -0.25, 0.75, 2.5});
  const Data positive = reals({0.25, 1, 2.5});
  const Data column{{2, 1}, {1.5, -5}};
  const Data row = reals({2, -4});
  const auto table = [](const std::vector<double>& values) { return Data{{2, 2}, values}; };
  const Data ramp = reals({1, 2, 3});
  const Data twos = reals({2, 2, 2});
  const Data bits = integers({12, -1});
  const Data mask = integers({10, 6});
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
      {"relu", CALL(relu(x[0])), {mixed}, reals({0, 0, 0.75, 2.5})},
      {"isnan", CALL(isnan(x[0])), {reals({1, NAN, INFINITY})}, bools({0, 1, 0})},
      {"logical_not", CALL(logical_not(x[0])), {reals({0, 0.5})}, bools({1, 0})},
      {"bitwise_not", CALL(~x[0]), {bits}, integers({-13, 0})},
      {"bitwise_not", CALL(~x[0]), {bools({0, 1})}, bools({1, 0})},

      {"add", CALL(x[0] + x[1]), {column, row}, table({3.5, -2.5, -3, -9})},
      {"add", CALL(add(x[0], x[1], {.alpha = 0.5})), {column, row}, table({2.5, -0.5, -4, -7})},
      {"add", CALL(x[0] + x[1]), {bools({0, 1, 1}), bools({0, 0, 1})}, bools({0, 1, 1})},
      {"sub", CALL(x[0] - x[1]), {column, row}, table({-0.5, 5.5, -7, -1})},
      {"sub", CALL(1 - x[0]), {row}, reals({-1, 5})},
      {"mul", CALL(x[0] * x[1]), {column, row}, table({3, -6, -10, 20})},
      {"mul", CALL(x[0] * x[0]), {row}, reals({4, 16})},
      {"div", CALL(x[0] / x[1]), {column, row}, table({0.75, -0.375, -2.5, 1.25})},
      {"div", CALL(1 / x[0]), {row}, reals({0.5, -0.25})},
      {"floor_divide", CALL(floor_divide(x[0], x[1])), {column, row}, table({0, -1, -3, 1})},
      {"remainder", CALL(x[0] % x[1]), {column, row}, table({1.5, -2.5, 1, -1})},
      {"pow", CALL(pow(x[0], x[1])), {reals({4, 2}), reals({0.5, -2})}, reals({2, 0.25})},
      {"pow", CALL(pow(x[0], 5)), {reals({-1.5})}, reals({-7.59375})},
      {"pow", CALL(pow(2, x[0])), {row}, reals({4, 0.0625})},
      {"pow",
       CALL(pow(x[0], x[1])),
       {integers({3, -2, -1, 2, 0, 1, 2}), integers({5, 7, 101, -1, 0, -3, 40})},
       integers({243, -128, -1, 0, 1, 1, 0x1p40})},
      {"fixed_pow", CALL(pow(x[0], 3)), {row}, reals({8, -64})},
      {"maximum", CALL(maximum(x[0], x[1])), {column, row}, table({2, 1.5, 2, -4})},
      {"minimum", CALL(minimum(x[0], x[1])), {column, row}, table({1.5, -4, -5, -5})},
      {"clamp", CALL(clamp(x[0], -1, 1)), {mixed}, reals({-1, -0.25, 0.75, 1})},
      {"clamp_min", CALL(clamp(x[0], 0.5)), {mixed}, reals({0.5, 0.5, 0.75, 2.5})},
      {"clamp_max", CALL(clamp(x[0], {}, 0.5)), {mixed}, reals({-1.5, -0.25, 0.5, 0.5})},
      {"where",
       CALL(where(x[0], x[1], x[2])),
       {bools({1, 0}), column, row},
       table({1.5, -4, -5, -4})},

      {"eq", CALL(x[0] == x[1]), {ramp, twos}, bools({0, 1, 0})},
      {"ne", CALL(x[0] != x[1]), {ramp, twos}, bools({1, 0, 1})},
      {"lt", CALL(x[0] < x[1]), {ramp, twos}, bools({1, 0, 0})},
      {"le", CALL(x[0] <= 2), {ramp}, bools({1, 1, 0})},
      {"gt", CALL(2 < x[0]), {ramp}, bools({0, 0, 1})},
      {"ge", CALL(x[0] >= 1.5), {integers({1, 2})}, bools({0, 1})},
      {"bitwise_and", CALL(x[0] & x[1]), {bits, mask}, integers({8, 6})},
      {"bitwise_or", CALL(x[0] | x[1]), {bits, mask}, integers({14, -1})},
      {"bitwise_xor", CALL(x[0] ^ x[1]), {bits, mask}, integers({6, -7})},
      {"isclose",
       CALL(isclose(x[0], x[1], {.rtol = 0.1})),
       {reals({1, 1, INFINITY, 1, NAN}), reals({1.0625, 1.25, INFINITY, INFINITY, NAN})},
       bools({1, 0, 1, 0, 0})},
  };
}

}  // namespace weft::test
