// Where a function has no derivative, at a tie or a corner, the choice is PyTorch's.
#include <numbers>

#include "autograd/rules.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/windows.h"

namespace weft::autograd {
namespace {

using namespace ir;
using enum Primitive;
using ops::transposed;

Value zeros(Builder& builder, const Type& type) { return constant(builder, 0, type); }

Value unary_gradient(const Step& step, Primitive primitive) {
  const Value g = step.gradient();
  const auto x = [&] { return step.input(0); };
  const auto y = [&] { return step.output(); };
  switch (primitive) {
    case Convert: return convert(g, step.input_type(0).dtype);
    case Neg: return -g;
    case Abs: {
      const Value leftward = where(x() < 0, -g, 0);
      return where(x() > 0, g, leftward);
    }
    case Exp: return g * y();
    case Exp2: return g * y() * std::numbers::ln2;
    // Not from the result, which is -1 far to the left.
    case Expm1: return g * exp(x());
    case Log: return g / x();
    case Log2: return g / (x() * std::numbers::ln2);
    case Log10: return g / (x() * std::numbers::ln10);
    case Log1p: return g / (x() + 1);
    case Sqrt: return g / (y() * 2);
    case Sin: return g * cos(x());
    case Cos: return g * -sin(x());
    case Tan: return g * (1 + y() * y());
    case Asin: return g / sqrt((1 - x()) * (1 + x()));
    case Acos: return -g / sqrt((1 - x()) * (1 + x()));
    case Tanh: return g * (1 - y() * y());
    case Erf: return g * (exp(-(x() * x())) * (2 * std::numbers::inv_sqrtpi));
    case Erfc: return g * (exp(-(x() * x())) * (-2 * std::numbers::inv_sqrtpi));
    case Floor: return zeros_like(g);
    default: fail_internal("not a unary primitive on the reals");
  }
}

// The operand that loses gets nothing, and a tie is shared.
Value extremum_gradient(Value g, Value own, Value rival, Primitive primitive) {
  const Value share = where(eq(own, rival), g * 0.5, g);
  return where(primitive == Maximum ? own < rival : own > rival, 0, share);
}

// The selects give the limits at 0, where the formulas give NaN.
Value power_gradient(const Step& step, bool of_base) {
  const Value base = step.input(0);
  const Value exponent = step.input(1);
  const Value at_zero = eq(base, 0);
  if (of_base) {
    const Value slope = exponent * pow(base, exponent - 1);
    return step.gradient() * where(eq(exponent, 0), 0, slope);
  }
  const Value slope = step.output() * log(base);
  return step.gradient() * where(at_zero & (exponent >= 0), 0, slope);
}

// Divides twice by the distance from the origin, whose square could overflow. 0 at the origin.
Value angle_gradient(const Step& step, bool of_ordinate) {
  const Value y = step.input(0);
  const Value x = step.input(1);
  const Value at_origin = eq(y, 0) & eq(x, 0);
  const Value distance = hypot(y, where(at_origin, 1, x));
  return step.gradient() * ((of_ordinate ? x : -y) / distance / distance);
}

Value copysign_gradient(const Step& step) {
  const Value g = step.gradient();
  const Value x = step.input(0);
  const Value signed_gradient = where(eq(x, step.output()), g, -g);
  return where(eq(x, 0), 0, signed_gradient);
}

Value binary_gradient(const Step& step, Primitive primitive, std::size_t operand) {
  const Value g = step.gradient();
  const bool first = operand == 0;
  switch (primitive) {
    case Add: return g;
    case Sub: return first ? g : -g;
    case Mul: return g * step.input(1 - operand);
    case Div: {
      const Value scaled = g / step.input(1);
      return first ? scaled : -(scaled * step.output());
    }
    case Rem: return first ? g : g * ((step.output() - step.input(0)) / step.input(1));
    case Pow: return power_gradient(step, first);
    case Atan2: return angle_gradient(step, first);
    case Hypot: return g * (step.input(operand) / step.output());
    case CopySign: return first ? copysign_gradient(step) : zeros_like(g);
    case Maximum:
    case Minimum:
      return extremum_gradient(g, step.input(operand), step.input(1 - operand), primitive);
    default: fail_internal("not a binary primitive on the reals");
  }
}

Value put_slice(const Step& step, Value into, Value update, Value start) {
  return into.builder().apply(UpdateSlice, {into, update, start},
                              {step.get<std::int64_t>("dim"), step.get<std::int64_t>("step")});
}

void update_slice_rule(const Step& step) {
  const Value g = step.gradient();
  const Value start = step.input(2);
  const auto dim = step.get<std::int64_t>("dim");
  const Type& update = step.input_type(1);
  step.give(0, [&] { return put_slice(step, g, zeros(g.builder(), update), start); });
  step.give(1, [&] {
    return g.builder().apply(Slice, {g, start},
                             {dim, update.shape[dim], step.get<std::int64_t>("step")});
  });
}

Value fold_gradient(const Step& step) {
  ops::Windows windows{.dims = step.get<Dims>("dims"),
                       .stride = step.get<Dims>("stride"),
                       .dilation = step.get<Dims>("dilation"),
                       .padding = step.get<Dims>("padding")};
  const Extents& cells = step.input_type(0).shape;
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    windows.count.push_back(cells[windows.dims[j]]);
    windows.window.push_back(cells[cells.size() - windows.dims.size() + j]);
  }
  return windows.unfold(step.gradient(), 0);
}

// The elements that tie for the extreme share its gradient.
Value extreme_gradient(const Step& step) {
  const Dims& dims = step.get<Dims>("dims");
  const Value x = step.input(0);
  const Value wins = convert(eq(x, unsqueeze(step.output(), dims)), compute_type(x.dtype()));
  const Value g = widen(step.gradient());
  return convert(wins * unsqueeze(g / sum(wins, dims), dims), x.dtype());
}

Value moments_gradient(const Step& step) {
  const Dims& dims = step.get<Dims>("dims");
  const Extents& shape = step.input_type(0).shape;
  const Size count = count_over(shape, dims);
  Value result;
  if (const Value g = step.gradient(0)) result = broadcast_to(unsqueeze(g / count, dims), shape);
  if (const Value g = step.gradient(1)) {
    const Value x = step.input(0);
    const Value centered = x - unsqueeze(step.output(0), dims);
    const Value term = centered * unsqueeze(g * 2 / count, dims);
    result = result ? result + term : term;
  }
  return result;
}

// For views and reductions of one operand.
Value structural_gradient(const Step& step, Primitive primitive) {
  const Value g = step.gradient();
  const Type& x = step.input_type(0);
  switch (primitive) {
    case Broadcast: return sum_to(g, x.shape);
    case Reshape: return reshape(g, x.shape);
    case Permute: return permute(g, inverse_permutation(step.get<Dims>("dims")));
    case Slice: {
      const Value start = step.input(1);
      return put_slice(step, zeros(g.builder(), x), g, start);
    }
    case Unfold: return ops::Windows::from(step.node().attributes).fold(g, x.shape);
    case WithLayout: return g;
    case ReduceSum: return broadcast_to(unsqueeze(g, step.get<Dims>("dims")), x.shape);
    case ReduceMax:
    case ReduceMin: return extreme_gradient(step);
    case Moments: return moments_gradient(step);
    case Fold: return fold_gradient(step);
    default: fail_internal("this primitive has no derivative");
  }
}

bool is_transposed(const Step& step, std::size_t operand) {
  const ir::Node* producer = step.producer(operand);
  if (producer == nullptr || !producer->is(Permute)) return false;
  const Dims& dims = producer->attribute<Dims>("dims");
  return dims.back() < dims[dims.size() - 2];
}

// The gradient of a transposed operand, such as a linear layer's weight, is computed transposed,
// so that it comes out in the order in which the weight is stored.
void matmul_rule(const Step& step) {
  const Value g = step.gradient();
  step.give(1, [&] {
    const Value a = step.input(0);
    return is_transposed(step, 1) ? transposed(matmul(transposed(g), a)) : matmul(transposed(a), g);
  });
  step.give(0, [&] {
    const Value b = step.input(1);
    return is_transposed(step, 0) ? transposed(matmul(b, transposed(g))) : matmul(g, transposed(b));
  });
}

// The three convolutions are each other's derivatives. A weight gradient comes first: it is the
// last use of the saved input, whose memory the data gradient can then take.
void convolution_rule(const Step& step, Primitive primitive) {
  const auto give = [&](std::size_t operand, Primitive kind, bool gradient_first) {
    step.give(operand, [&] {
      const Attributes& given = step.node().attributes;
      Attributes attributes(given.begin(), given.begin() + 4);  // Those that all three have.
      if (kind != Convolution) attributes.emplace_back(step.input_type(operand).shape);
      const Value g = step.gradient();
      const Value other = step.input(1 - operand);
      return gradient_first ? g.builder().apply(kind, {g, other}, attributes)
                            : g.builder().apply(kind, {other, g}, attributes);
    });
  };
  if (primitive == Convolution) {
    give(1, ConvolutionWeightGradient, true);
    give(0, ConvolutionDataGradient, true);
  } else if (primitive == ConvolutionDataGradient) {
    give(1, ConvolutionWeightGradient, false);
    give(0, Convolution, true);
  } else {
    give(0, Convolution, false);
    give(1, ConvolutionDataGradient, false);
  }
}

}  // namespace

void primitive_rule(const Step& step) {
  const Primitive primitive = step.node().op->primitive.value();
  if (primitive == Select) {
    step.give(1, [&] { return where(step.input(0), step.gradient(), 0); });
    step.give(2, [&] { return where(step.input(0), 0, step.gradient()); });
  } else if (primitive == UpdateSlice) {
    update_slice_rule(step);
  } else if (primitive == Loop) {
    loop_rule(step);
  } else if (primitive == Matmul) {
    matmul_rule(step);
  } else if (is_convolution(primitive)) {
    convolution_rule(step, primitive);
  } else if (primitive == Gather || primitive == ReduceProduct || is_scatter(primitive) ||
             is_scan(primitive)) {
    indexed_rule(step, primitive);
  } else if (!is_elementwise(primitive)) {
    step.give(0, [&] { return structural_gradient(step, primitive); });
  } else if (step.node().inputs.size() == 1) {
    step.give(0, [&] { return unary_gradient(step, primitive); });
  } else {
    step.give(0, [&] { return binary_gradient(step, primitive, 0); });
    step.give(1, [&] { return binary_gradient(step, primitive, 1); });
  }
}

}  // namespace weft::autograd
