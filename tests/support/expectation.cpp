#include "tests/support/expectation.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <limits>
#include <numbers>

#include "jit/passes/long_scatters.h"
#include "jit/reference/evaluate.h"
#include "runtime/base/check.h"

namespace weft::test {
namespace {

using reference::Array;
using reference::Reals;
using enum ir::Primitive;

constexpr double kUnknown = std::numeric_limits<double>::infinity();

// SLEEF's fast functions are within 3.5 ulp, CUDA's within 4, and the interpreter's within 1.
constexpr double kFunctionUlps = 5;

struct Format {
  double ulp;   // Relative, at its largest.
  double tiny;  // The absolute error of a result that underflows.
  double max;
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {0x1p-10, 0x1p-24, 65504};
    case DType::BFloat16: return {0x1p-7, FLT_MIN, 0x1.fep127};
    case DType::Float32: return {FLT_EPSILON, FLT_MIN, FLT_MAX};
    default: return {DBL_EPSILON, DBL_MIN, DBL_MAX};
  }
}

// The tolerance of `value`, which was within `error` before each side rounded it to `dtype`.
double rounded(DType dtype, double value, double error) {
  if (!is_floating_point(dtype) || !std::isfinite(value)) return error == 0 ? 0 : kUnknown;
  const Format format = format_of(dtype);
  const double reach = std::abs(value) + error;
  return reach < format.max ? error + format.ulp * reach + format.tiny : kUnknown;
}

// The error of a sum of `count` terms, relative to the sum of their magnitudes. Independent
// roundings stay far below the square root of their number. But a term that comes `again` rounds
// the same way each time, and then only the worst case holds: half a unit for each.
double sum_error(DType dtype, double count, bool again = false) {
  const double units = std::max(4 + std::sqrt(count), again ? count / 2 : 0);
  return format_of(compute_type(dtype)).ulp * std::min(count, units);
}

// Whether most of the terms that can round are copies of others, as after a broadcast.
bool repeats(Reals magnitudes) {
  std::erase(magnitudes, 0);
  std::ranges::sort(magnitudes);
  return 2 * std::ranges::unique(magnitudes).size() > magnitudes.size();
}

// An element, and how far from it the executor's may be.
struct Near {
  double value;
  double error;
};

// For a function whose slope is at most 1 / `flatness` over the operand's range.
double sloped(double error, double flatness) { return flatness > 0 ? error / flatness : kUnknown; }

double log_error(Near x) { return sloped(x.error, x.value - x.error); }

double product_error(Near a, Near b) {
  return std::abs(a.value) * b.error + std::abs(b.value) * a.error + a.error * b.error;
}

bool has_sure_sign(Near x) { return x.error == 0 || std::abs(x.value) > x.error; }

double unknown_unless(bool certain) { return certain ? 0 : kUnknown; }

// Bounded while the whole quotient is sure. The margin covers the rounding of the quotients here.
double remainder_error(Near a, Near b) {
  if (std::abs(b.value) <= b.error) return kUnknown;
  const double least = (std::abs(a.value) - a.error) / (std::abs(b.value) + b.error);
  const double most = (std::abs(a.value) + a.error) / (std::abs(b.value) - b.error);
  const double whole = std::trunc(most * (1 + 1e-12));
  return std::trunc(least * (1 - 1e-12)) == whole ? a.error + whole * b.error : kUnknown;
}

// How far an element-wise primitive's exact result moves with its operands. May be NaN.
double moved(ir::Primitive primitive, DType result, Near a, Near b) {
  const double low = a.value - a.error;
  const double high = a.value + a.error;
  switch (primitive) {
    case Convert:
      if (is_floating_point(result)) return a.error;
      return unknown_unless(result == DType::Bool ? low > 0 || high < 0
                                                  : std::trunc(low) == std::trunc(high));
    case Neg:
    case Abs:
    case Sin:
    case Cos:
    case Tanh: return a.error;
    case Erf:
    case Erfc: return 1.13 * a.error;
    case Exp:
    case Expm1: return std::exp(a.value) * std::expm1(a.error);
    case Exp2: return std::exp2(high) - std::exp2(a.value);
    case Log: return log_error(a);
    case Log2: return log_error(a) / std::numbers::ln2;
    case Log10: return log_error(a) / std::numbers::ln10;
    case Log1p: return log_error({1 + a.value, a.error});
    case Sqrt: return low > 0 ? a.error / (2 * std::sqrt(low)) : kUnknown;
    case Tan:
      return sloped(a.error, std::pow(std::max(std::abs(std::cos(a.value)) - a.error, 0.0), 2));
    case Asin:
    case Acos: return sloped(a.error, std::sqrt(1 - std::pow(std::abs(a.value) + a.error, 2)));
    case Floor: return unknown_unless(std::floor(low) == std::floor(high));
    case Add:
    case Sub:
    case Hypot: return a.error + b.error;
    case Mul: return product_error(a, b);
    case Div:
      if (std::abs(b.value) <= b.error) return kUnknown;
      return (a.error + std::abs(a.value / b.value) * b.error) / (std::abs(b.value) - b.error);
    case Rem: return remainder_error(a, b);
    case Pow:
      return std::pow(a.value, b.value) *
             std::expm1(product_error({std::log(a.value), log_error(a)}, b));
    case Atan2:
      // Left of the origin, the angle jumps where the first operand changes sign.
      if (!has_sure_sign(a) && b.value <= b.error) return kUnknown;
      return sloped(a.error + b.error, std::hypot(a.value, b.value) - a.error - b.error);
    case CopySign: return has_sure_sign(b) ? a.error : kUnknown;
    case Maximum:
    case Minimum: return std::max(a.error, b.error);
    case Equal:
    case NotEqual:
    case Less:
    case LessEqual: return unknown_unless(std::abs(a.value - b.value) > a.error + b.error);
    default: return kUnknown;
  }
}

Reals as_reals(const Array& array) {
  return std::visit([](const auto& held) { return Reals(held.begin(), held.end()); },
                    array.elements);
}

double largest(const Reals& values) {
  double most = 0;
  for (const double value : values) {
    most = std::isnan(value) ? kUnknown : std::max(most, std::abs(value));
  }
  return most;
}

// Works out the tolerances of one node's results.
class Analysis {
 public:
  Analysis(const ir::Node& node, std::vector<const Expectation*> inputs,
           const std::vector<Array>& results, bool sizes_vary)
      : node_(node),
        inputs_(std::move(inputs)),
        results_(results),
        type_(results[0].type),
        sizes_vary_(sizes_vary) {}

  std::vector<Reals> tolerances() const {
    const ir::Primitive primitive = *node_.op->primitive;
    if (primitive == Select) return {select()};
    if (is_elementwise(primitive)) return {elementwise()};
    if (is_convolution(primitive) || primitive == Matmul) return {product()};
    switch (primitive) {
      case Constant:
      case Iota:
      case RandomBits: return {Reals(type_.shape.numel())};
      case ReduceSum:
      case Fold: return {sum()};
      case ReduceMax:
      case ReduceMin: return {extremum()};
      case Moments: return moments();
      case ReduceProduct: return {reduced_product()};
      case Gather: return {apply(node_, {error(0)})};
      case Scatter:
      case ScatterDistinct: return {scatter(error(0), error(2))};
      case ScatterAdd: return {scattered_sum()};
      case ScatterMax: return {scatter(error(0), error(2))};
      case ScatterProduct:  // Of integers.
        return {exact_unless(scatter(error(0), error(2), &primitive_op(ScatterAdd)))};
      case CumulativeSum: return {running_sum()};
      case CumulativeProduct:
        return {exact_unless(apply({&primitive_op(CumulativeSum), node_.attributes}, {error(0)}))};
      default: return {view()};
    }
  }

 private:
  const Reals& error(std::size_t input) const { return inputs_[input]->tolerance; }
  Reals values(std::size_t input) const { return as_reals(inputs_[input]->value); }

  // What `node` gives in float64, with `operands` in place of its first inputs.
  Reals apply(const ir::Node& node, const std::vector<Reals>& operands) const {
    std::vector<Array> arrays;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      arrays.push_back({{DType::Float64, inputs_[i]->value.type.shape}, operands[i]});
    }
    std::vector<const Array*> pointers;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      WEFT_ASSERT(i < arrays.size() || largest(error(i)) == 0);
      pointers.push_back(i < arrays.size() ? &arrays[i] : &inputs_[i]->value);
    }
    return reference::evaluate({node, pointers, {DType::Float64, type_.shape}})[0].reals();
  }

  // Another reduction over the node's dimensions.
  Reals reduce(ir::Primitive primitive, const Reals& operand) const {
    return apply({&primitive_op(primitive), node_.attributes}, {operand});
  }

  // Those of infinities and NaNs count as 0: they decide a sum whatever its order.
  Reals magnitudes(std::size_t input) const {
    Reals result = values(input);
    for (double& value : result) value = std::isfinite(value) ? std::abs(value) : 0;
    return result;
  }

  Reals view() const {
    ir::Node node = node_;
    if (node.is(Unfold)) node.attributes[node.op->attribute_index("fill")] = Number(0.0);
    return node.is(UpdateSlice) ? apply(node, {error(0), error(1)}) : apply(node, {error(0)});
  }

  static Reals exact_unless(Reals errors) {
    for (double& error : errors) error = unknown_unless(error == 0);
    return errors;
  }

  // By `op`, or else the node's own.
  Reals scatter(Reals before, Reals updates, const ir::Op* op = nullptr) const {
    const ir::Node node{op != nullptr ? op : node_.op, node_.attributes};
    const Array x{{DType::Float64, type_.shape}, std::move(before)};
    const Array written{{DType::Float64, inputs_[2]->value.type.shape}, std::move(updates)};
    return reference::evaluate({node, std::array{&x, &inputs_[1]->value, &written}, x.type})[0]
        .reals();
  }

  Reals ones(std::size_t input) const { return Reals(error(input).size(), 1); }

  // Scans and short scatters fix their order, so exact terms give exact sums. Others may round
  // another way at each of `count` steps, and the factor of 2 covers the compounding of that.
  Reals ordered_sum(Reals errors, const Reals& total, const Reals& count, DType partial,
                    bool is_fixed = true) const {
    if (!is_floating_point(type_.dtype)) return exact_unless(std::move(errors));
    for (std::size_t i = 0; i < errors.size(); ++i) {
      if (errors[i] == 0 && (is_fixed || count[i] == 0)) continue;
      const double drift = count[i] * format_of(partial).ulp;
      const double reach = total[i] + errors[i];
      const double own_error = 2 * (drift * reach + count[i] * format_of(partial).tiny);
      errors[i] = drift < 0.5 && reach < format_of(type_.dtype).max / 2
                      ? rounded(type_.dtype, results_[0].reals()[i], errors[i] + own_error)
                      : kUnknown;
    }
    return errors;
  }

  Reals scattered_sum() const {
    const std::int64_t updates = inputs_[1]->value.type.shape[node_.attribute<std::int64_t>("dim")];
    return ordered_sum(scatter(error(0), error(2)), scatter(magnitudes(0), magnitudes(2)),
                       scatter(Reals(error(0).size()), ones(2)), type_.dtype,
                       !sizes_vary_ && updates <= compiler::kMaxRoundedUpdates);
  }

  Reals running_sum() const {
    return ordered_sum(apply(node_, {error(0)}), apply(node_, {magnitudes(0)}),
                       apply(node_, {ones(0)}), compute_type(type_.dtype));
  }

  // Bounded only where the factors are exact, and no order of them can overflow or underflow.
  Reals reduced_product() const {
    Reals result = exact_unless(reduce(ReduceSum, error(0)));
    if (!is_floating_point(type_.dtype)) return result;
    Reals exponents = values(0);
    for (double& factor : exponents) factor = std::abs(std::log2(std::abs(factor)));
    const Reals range = reduce(ReduceSum, exponents);
    const Reals count = reduce(ReduceSum, ones(0));
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double value = results_[0].reals()[i];
      const double own_error =
          count[i] * format_of(compute_type(type_.dtype)).ulp * std::abs(value);
      result[i] += range[i] < 100 ? rounded(type_.dtype, value, own_error) : kUnknown;
    }
    return result;
  }

  // Where the condition is in doubt, as a ReLU's is near 0, the result is still one of the two.
  Reals select() const {
    const reference::Integers& condition = inputs_[0]->value.integers();
    const Reals a = values(1);
    const Reals b = values(2);
    Reals result(condition.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double gap = std::abs(a[i] - b[i]);
      if (error(0)[i] == 0) {
        result[i] = error(condition[i] != 0 ? 1 : 2)[i];
      } else if (is_floating_point(type_.dtype) && std::isfinite(gap)) {
        const double reach = gap + std::max(error(1)[i], error(2)[i]);
        result[i] = rounded(type_.dtype, results_[0].reals()[i], reach);
      } else {
        result[i] = kUnknown;
      }
    }
    return result;
  }

  Reals elementwise() const {
    const ir::Primitive primitive = *node_.op->primitive;
    const bool elementary = is_approximate(primitive);
    const double own_error =
        elementary ? kFunctionUlps * format_of(compute_type(type_.dtype)).ulp : 0;
    const std::size_t last = inputs_.size() - 1;
    const Reals a = values(0);
    const Reals b = values(last);
    Reals result = as_reals(results_[0]);
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double value = result[i];
      const Near x{a[i], error(0)[i]};
      const Near y{b[i], error(last)[i]};
      if (primitive == CopySign && std::isnan(y.value)) {
        result[i] = kUnknown;  // Processors differ in the sign that they give a NaN.
      } else if (x.error == 0 && y.error == 0) {
        const bool exact = !elementary || !std::isfinite(value);
        result[i] = exact ? 0 : rounded(type_.dtype, value, own_error * std::abs(value));
      } else if (x.error == kUnknown || y.error == kUnknown || !std::isfinite(value)) {
        result[i] = kUnknown;
      } else {
        const double shift = moved(primitive, type_.dtype, x, y);
        result[i] = rounded(type_.dtype, value,
                            elementary ? shift + own_error * (std::abs(value) + shift) : shift);
      }
    }
    return result;
  }

  Reals extremum() const {
    Reals result = reduce(ReduceMax, error(0));
    if (!is_floating_point(type_.dtype)) return result;
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double value = results_[0].reals()[i];
      if (!std::isfinite(value)) result[i] = unknown_unless(result[i] != kUnknown);
      // Which of two zeros wins depends on the order.
      if (value == 0) result[i] += format_of(type_.dtype).tiny;
    }
    return result;
  }

  Reals sum() const {
    Reals result = apply(node_, {error(0)});
    if (!is_floating_point(type_.dtype)) return result;
    const Reals total = apply(node_, {magnitudes(0)});
    const Reals count = apply(node_, {ones(0)});
    const bool again = repeats(magnitudes(0));
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double value = results_[0].reals()[i];
      if (!(total[i] + result[i] < format_of(type_.dtype).max / 2)) {
        result[i] = kUnknown;
      } else if (std::isfinite(value)) {
        const double own_error = sum_error(type_.dtype, count[i], again) * total[i];
        result[i] = rounded(type_.dtype, value, result[i] + own_error);
      } else {
        result[i] = 0;
      }
    }
    return result;
  }

  // The variance's bound holds for two passes, Welford's update and a shift by any of the terms,
  // but not for the difference of two large means.
  std::vector<Reals> moments() const {
    Reals mean(type_.shape.numel());
    Reals variance(mean.size());
    if (error(0).empty()) return {mean, variance};
    const double count = static_cast<double>(error(0).size()) / static_cast<double>(mean.size());
    const double relative = sum_error(type_.dtype, count + 2);
    const Reals moved_by = reduce(ReduceMax, error(0));
    const Reals highest = reduce(ReduceMax, values(0));
    const Reals lowest = reduce(ReduceMin, values(0));
    for (std::size_t i = 0; i < mean.size(); ++i) {
      const double size = std::max(std::abs(highest[i]), std::abs(lowest[i])) + moved_by[i];
      if (!(4 * size * size * count < format_of(type_.dtype).max)) {
        mean[i] = variance[i] = kUnknown;
        continue;
      }
      const double range = highest[i] - lowest[i];
      const double shift = moved_by[i] + relative * size;
      mean[i] = rounded(type_.dtype, results_[0].reals()[i], shift);
      variance[i] = rounded(type_.dtype, results_[1].reals()[i],
                            shift * (range + shift) + relative * range * range);
    }
    return {mean, variance};
  }

  // The largest that each of an input's elements can be.
  Reals reaches(std::size_t input) const {
    Reals result = magnitudes(input);
    for (std::size_t i = 0; i < result.size(); ++i) result[i] += error(input)[i];
    return result;
  }

  // Winograd's and Fourier's algorithms spread one element's rounding, or its NaN, to its
  // neighbours, so each result gets that of the largest. An operand's own error goes only where the
  // exact product takes it.
  Reals product() const {
    const std::size_t size = type_.shape.numel();
    const double error_a = largest(error(0));
    const double error_b = largest(error(1));
    if (!is_floating_point(type_.dtype)) return Reals(size, error_a + error_b);
    if (!std::isfinite(error_a + error_b + largest(values(0)) + largest(values(1)))) {
      return Reals(size, kUnknown);
    }
    const Reals a = reaches(0);
    const Reals b = reaches(1);
    const double total = largest(apply(node_, {a, b}));
    if (!(total < format_of(type_.dtype).max / 2)) return Reals(size, kUnknown);
    const double count = largest(apply(node_, {ones(0), ones(1)}));
    const bool again = repeats(magnitudes(0)) && repeats(magnitudes(1));
    const double own =
        total * std::max(sum_error(type_.dtype, count + 4, again),
                         node_.is(Matmul) ? 0 : 4 * sum_error(type_.dtype, count + 4));
    const Reals from_a = error_a > 0 ? apply(node_, {error(0), b}) : Reals(size);
    const Reals from_b = error_b > 0 ? apply(node_, {magnitudes(0), error(1)}) : Reals(size);
    Reals result = results_[0].reals();
    for (std::size_t i = 0; i < size; ++i) {
      result[i] = rounded(type_.dtype, result[i], own + from_a[i] + from_b[i]);
    }
    return result;
  }

  const ir::Node& node_;
  std::vector<const Expectation*> inputs_;
  const std::vector<Array>& results_;
  ir::TensorType type_;
  bool sizes_vary_;
};

}  // namespace

std::vector<Expectation> expectations(const ir::Graph& graph, std::span<const Array> inputs,
                                      bool sizes_vary) {
  std::vector<Expectation> expected(graph.value_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    expected[graph.inputs()[i]] = {inputs[i], Reals(inputs[i].type.shape.numel())};
  }
  for (const ir::Node& node : graph.nodes()) {
    std::vector<const Expectation*> operands;
    std::vector<const Array*> arrays;
    for (const ir::ValueId value : node.inputs) {
      operands.push_back(&expected[value]);
      arrays.push_back(&expected[value].value);
    }
    std::vector<Array> results =
        reference::evaluate({node, arrays, graph.type(node.outputs[0]).pinned()});
    std::vector<Reals> tolerances =
        Analysis(node, std::move(operands), results, sizes_vary).tolerances();
    for (std::size_t i = 0; i < results.size(); ++i) {
      expected[node.outputs[i]] = {std::move(results[i]), std::move(tolerances[i])};
    }
  }
  return expected;
}

}  // namespace weft::test
