// The maths functions, in units in the last place, over the whole range of each type.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/frontend/ops/support.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using Exact = long double;

// Bisects, since the C library has no inverse of erf.
Exact exact_erfinv(Exact x) {
  const Exact size = std::abs(x);
  if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
  Exact low = size / 2;
  Exact high = std::min<Exact>(size * 8, 6);
  for (int step = 0; step < 66; ++step) {
    const Exact middle = (low + high) / 2;
    const bool below = size < 0.5 ? std::erf(middle) < size : std::erfc(middle) > 1 - size;
    (below ? low : high) = middle;
  }
  return std::copysign(low, x);
}

Exact exact_logit(Exact x) { return x < 0.25 ? std::log(x / (1 - x)) : 2 * std::atanh(2 * x - 1); }

struct Function {
  const char* name;
  Tensor (*ours)(const Tensor&);
  Exact (*exact)(Exact);
  double ulps;
};

const Function kFunctions[] = {
    {"exp2", exp2, std::exp2, 1},
    {"exp", exp, std::exp, 1},
    {"expm1", expm1, std::expm1, 1},
    {"log", log, std::log, 1},
    {"log1p", log1p, std::log1p, 1},
    {"log2", log2, std::log2, 1},
    {"log10", log10, std::log10, 1},
    {"tan", tan, std::tan, 1},
    {"asin", asin, std::asin, 1},
    {"acos", acos, std::acos, 1},
    {"atan", atan, std::atan, 1},
    {"tanh", tanh, std::tanh, 2},
    {"sinh", sinh, std::sinh, 4},
    {"cosh", cosh, std::cosh, 4},
    {"asinh", asinh, std::asinh, 3},
    {"acosh", acosh, std::acosh, 3},
    {"atanh", atanh, std::atanh, 3},
    {"erf", erf, std::erf, 1},
    {"erfc", erfc, std::erfc, 3},
    {"erfinv", erfinv, exact_erfinv, 3},
    {"logit", [](const Tensor& x) { return logit(x); }, exact_logit, 3},
    {"trunc", trunc, std::trunc, 0},
    {"round", [](const Tensor& x) { return round(x); }, std::nearbyint, 0},
};

// Every binade, the places where a formula changes or overflows, and both sides of 1/2 and 1.
template <typename T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> all = {0,
                        0.5,
                        1,
                        1.5,
                        2.5,
                        20,
                        87.3,
                        88.7,
                        89.2,
                        103,
                        105,
                        710.2,
                        Limits::max(),
                        Limits::infinity(),
                        Limits::quiet_NaN()};
  Dice dice(1);
  for (int exponent = Limits::min_exponent; exponent < Limits::max_exponent;
       exponent += Limits::max_exponent / 128) {
    all.push_back(std::ldexp(static_cast<T>(dice.real(0.5, 1)), exponent));
  }
  for (int bit = 2; bit < Limits::digits; ++bit) {
    const T step = std::ldexp(T{1}, -bit);
    all.insert(all.end(),
               {1 - step, 1 + step, T{0.5} - step / 2, T{0.5} + step, 1 / step + T{0.5}});
  }
  for (int i = 0; i < 1000; ++i) all.push_back(static_cast<T>(dice.real(0, i % 2 == 0 ? 1 : 30)));
  for (std::size_t i = 0, count = all.size(); i < count; ++i) all.push_back(-all[i]);
  return all;
}

// Infinite for a wrong NaN, infinity or sign of zero. Subnormal results count as the least normal.
template <typename T>
double error_in_ulps(T actual, Exact exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(actual))
    return std::isnan(rounded) == std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0)
    return actual == rounded && std::signbit(actual) == std::signbit(rounded) ? 0 : INFINITY;
  if (std::abs(rounded) < Limits::min()) return std::abs(actual) < Limits::min() ? 0 : INFINITY;
  return static_cast<double>(std::abs(actual - exact) /
                             std::ldexp(Exact{Limits::epsilon()}, std::ilogb(exact)));
}

template <typename T>
void expect_accuracy() {
  const std::vector<T> x = arguments<T>();
  for (const Function& function : kFunctions) {
    const std::vector<T> y = function.ours(tensor(x)).template to_vector<T>();
    std::vector<double> errors(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      errors[i] = error_in_ulps(y[i], function.exact(x[i]));
    const auto worst = static_cast<std::size_t>(std::ranges::max_element(errors) - errors.begin());
    EXPECT_LE(errors[worst], function.ulps)
        << function.name << "(" << x[worst] << ") = " << y[worst];
    ::testing::Test::RecordProperty(function.name, std::to_string(errors[worst]));
  }
}

TEST(Accuracy, OfFloat32) { expect_accuracy<float>(); }
TEST(Accuracy, OfFloat64) { expect_accuracy<double>(); }

// Where an unused formula overflows, or a difference of exponentials cancels.
TEST(Accuracy, OfGradientsAtTheExtremes) {
  const auto slope = [](Tensor (*function)(const Tensor&), double at) {
    return grad([&](const Tensor& x) { return function(x); })(tensor(at)).item<double>();
  };
  EXPECT_FLOAT_EQ(slope(sinh, 0), 1);
  EXPECT_FLOAT_EQ(slope(cosh, 1e-6), 1e-6);
  EXPECT_FLOAT_EQ(slope(asinh, 1e30), 1e-30);
  EXPECT_FLOAT_EQ(slope(atan, 1e15), 1e-30);
  EXPECT_FLOAT_EQ(slope(expm1, -30), std::exp(-30.0));
  EXPECT_FLOAT_EQ(slope(erfinv, 0), 0.88622692545);
}

}  // namespace
}  // namespace weft::test
