// Rules for functions of one tensor whose definitions switch between formulas, or iterate. Their
// own derivatives would be NaN where an unused formula overflows, and inaccurate near 0.
#include <limits>
#include <numbers>

#include "autograd/rules.h"
#include "tracer/ops/common/op_table.h"

namespace weft::autograd {
namespace {

using namespace ir;

// `Slope` takes the input, or with `FromResult` the result.
template <Value (*Slope)(Value), bool FromResult = false>
void rule(const Step& step) {
  step.give(0, [&] {
    const Value slope = Slope(widen(FromResult ? step.output() : step.input(0)));
    return convert(widen(step.gradient()) * slope, step.input_type(0).dtype);
  });
}

Value sinh_slope(Value x) { return call(table_op<"cosh">(), {x}); }
Value cosh_slope(Value x) { return call(table_op<"sinh">(), {x}); }
Value asinh_slope(Value x) { return 1 / hypot(x, 1); }
Value acosh_slope(Value x) { return 1 / sqrt((x - 1) * (x + 1)); }
Value erfinv_slope(Value y) { return exp(y * y) * (0.5 / std::numbers::inv_sqrtpi); }

Value lgamma_slope(Value x) { return call(table_op<"digamma">(), {x}); }

Value logit_slope(Value x) {
  const Value variance = x * (1 - x);
  return 1 / where(variance < 0, std::numeric_limits<double>::quiet_NaN(), variance);
}

}  // namespace

Rule function_rule(const Op& op) {
  static const OpRule rules[] = {
      {&find_op("sinh"), rule<sinh_slope>},           {&find_op("cosh"), rule<cosh_slope>},
      {&find_op("asinh"), rule<asinh_slope>},         {&find_op("acosh"), rule<acosh_slope>},
      {&find_op("erfinv"), rule<erfinv_slope, true>}, {&find_op("logit"), rule<logit_slope>},
      {&find_op("lgamma"), rule<lgamma_slope>},
  };
  return find_rule(rules, op);
}

}  // namespace weft::autograd
