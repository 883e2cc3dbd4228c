// The logarithm of the gamma function, and its derivative. Both shift a small argument up by the
// recurrence, sum Stirling's series there, and reflect a negative one. They compute in float64,
// since the shift cancels digits.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "runtime/types/number.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/unary.h"

namespace weft::ir::ops {
namespace {

using std::numbers::pi;

// B(2), B(4), ..., B(14). From 10 on, the next term of either series is below 1e-16.
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};
constexpr int kGammaShift = 10;

// The sum of B(2k) / divisor(2k) * w^(k - 1).
template <typename Divisor>
Value bernoulli_series(Value w, const Divisor& divisor) {
  Value total = zeros_like(w);
  for (std::size_t k = kBernoulli.size(); k > 0; --k) {
    total = total * w + kBernoulli[k - 1] / divisor(2.0 * static_cast<double>(k));
  }
  return total;
}

// For z, which is x or its reflection 1 - x.
struct ShiftedArgument {
  explicit ShiftedArgument(Value x) : reflects(x < 0) {
    const Value z = where(reflects, 1 - x, x);
    shifts = z < kGammaShift;
    large = where(shifts, z + kGammaShift, z);
    const Value small = where(shifts, z, 1);
    product = small;
    slope = full_like(z, 1);
    for (int k = 1; k < kGammaShift; ++k) {
      const Value factor = small + k;
      slope = slope * factor + product;
      product = product * factor;
    }
    // Exact, so that no digit is lost before the sine.
    fraction = where(reflects, x - floor(x + 0.5), 0.25);
  }

  Value reflects;
  Value shifts;
  Value large;
  Value product;  // Of z, z + 1, ..., up to `large`, where it shifts.
  Value slope;    // That product's derivative.
  Value fraction;
};

Value log_gamma(Value x) {
  const ShiftedArgument z(x);
  const Value inverse = 1 / z.large;
  const Value series =
      inverse * bernoulli_series(inverse * inverse, [](double n) { return n * (n - 1); });
  const Value stirling =
      (z.large - 0.5) * (log(z.large) - 1) + (0.5 * std::log(2 * pi) - 0.5) + series;
  const Value sine = abs(sin(z.fraction * pi)) / pi;
  const Value product = where(z.shifts, abs(z.product), 1);
  const Value direct = stirling - log(where(z.reflects, product / sine, product));
  const Value is_one = eq(x, 1);
  const Value value = where(is_one | eq(x, 2), 0, where(z.reflects, -direct, direct));
  return where(eq(abs(x), std::numeric_limits<double>::infinity()), abs(x), value);
}

Value digamma(Value x) {
  const ShiftedArgument z(x);
  const Value inverse = 1 / z.large;
  const Value square = inverse * inverse;
  const Value series = square * bernoulli_series(square, [](double n) { return n; });
  const Value skipped = where(z.shifts, z.slope / z.product, 0);
  const Value direct = log(z.large) - inverse * 0.5 - series - skipped;
  const Value pole = where(eq(z.fraction, 0), std::numeric_limits<double>::quiet_NaN(), z.fraction);
  return where(z.reflects, direct - pi / tan(pole * pi), direct);
}

template <Value (*Function)(Value)>
Value in_float64(const Call& call) {
  const Value x = call["input"];
  return convert(Function(convert(x, DType::Float64)), real_type_for(x.dtype()));
}

}  // namespace

void list_gamma(Table& table) {
  table.add("lgamma", {"input"}, {}, in_float64<log_gamma>);
  table.add("digamma", {"input"}, {}, in_float64<digamma>);
}

}  // namespace weft::ir::ops
