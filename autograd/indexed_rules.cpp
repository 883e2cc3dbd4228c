// Rules for gathers, scatters, scans and products. All are right at zeros: to any order, or
// for a scatter that multiplies, to the second.
#include "autograd/rules.h"
#include "runtime/base/check.h"

namespace weft::autograd {
namespace {

using namespace ir;
using enum Primitive;

Value positions(Value x, std::int64_t dim) {
  return iota(x.builder(), dim, {DType::Int64, x.shape()});
}

Value inside(Value index, Size size) {
  const Value from_start = index >= 0;
  return from_start & (index < size);
}

Value flip(Value x, std::int64_t dim) {
  return gather(x, x.shape()[dim] - 1 - positions(x, dim), dim);
}

// Element i is x[i + by], or `fill` past either end.
Value shift(Value x, std::int64_t dim, std::int64_t by, int fill) {
  const Value index = positions(x, dim) + by;
  const Value moved = gather(x, index, dim);
  return where(inside(index, x.shape()[dim]), moved, fill);
}

Value product_before(Value x, std::int64_t dim) {
  return x.builder().apply(CumulativeProduct, {shift(x, dim, -1, 1)}, {dim});
}

// Each element's gradient is the product of all the others.
Value product_gradient(const Step& step) {
  const Dims& dims = step.get<Dims>("dims");
  const Value x = widen(step.input(0));
  Dims order = other_dims(dims, x.type().rank());
  const auto last = static_cast<std::int64_t>(order.size());
  for (const std::int64_t dim : dims) order.push_back(dim);
  const Value moved = permute(x, order);
  Extents flat = step.gradient().shape();
  flat.push_back(count_over(x.shape(), dims));
  const Value rows = reshape(moved, flat);

  const Value before = product_before(rows, last);
  const Value others = before * flip(product_before(flip(rows, last), last), last);
  const Value slopes = others * unsqueeze(widen(step.gradient()), {last});
  return permute(reshape(slopes, moved.shape()), inverse_permutation(order));
}

// Element i's gradient is the product before it times s[i] = g[i] + x[i + 1] * s[i + 1]. Each round
// doubles the number of terms that s holds. It doubles the factors' error too, so a long product
// takes float64.
Value running_product_gradient(const Step& step) {
  const auto dim = step.get<std::int64_t>("dim");
  constexpr std::int64_t kMaxFloat32Length = 64;  // Which loses 5 of its 24 bits.
  const Type& type = step.input_type(0);
  const DType wide =
      type.shape[dim] > kMaxFloat32Length ? DType::Float64 : compute_type(type.dtype);
  const Value x = convert(step.input(0), wide);
  Value sums = convert(step.gradient(), wide);
  Value factor = shift(x, dim, 1, 0);
  for (std::int64_t reach = 1; reach < x.shape()[dim]; reach *= 2) {
    // A select at the end, where an infinite factor times the fill would be NaN.
    const Value longer = sums + factor * shift(sums, dim, reach, 0);
    sums = where(positions(x, dim) < x.shape()[dim] - reach, longer, sums);
    factor = factor * shift(factor, dim, reach, 0);
  }
  return product_before(x, dim) * sums;
}

Value gather_gradient(const Step& step) {
  const auto dim = step.get<std::int64_t>("dim");
  const Extents& shape = step.input_type(0).shape;
  const Value g = widen(step.gradient());
  const Value index = minimum(maximum(step.input(1), 0), shape[dim] - 1);
  const Value zeros = constant(g.builder(), 0, {g.dtype(), shape});
  // One element of each line needs no scatter, which would fuse with nothing.
  if (index.shape()[dim].is(1)) return where(eq(positions(zeros, dim), index), g, zeros);
  return g.builder().apply(ScatterAdd, {zeros, index, g}, {dim});
}

// Whether each update is the last to be written at its index.
Value survives(Value index, const Extents& shape, std::int64_t dim) {
  const Value turn = positions(index, dim);
  const Value nobody = constant(index.builder(), -1, {DType::Int64, shape});
  const Value writer = index.builder().apply(Scatter, {nobody, index, turn}, {dim});
  return eq(gather(writer, index, dim), turn);
}

void scatter_rule(const Step& step, Primitive primitive) {
  const auto dim = step.get<std::int64_t>("dim");
  const Value g = step.gradient();
  const auto zeros = [&] { return constant(g.builder(), 0, step.input_type(2)); };
  step.give(0, [&] {
    if (primitive == ScatterAdd) return g;
    const Value index = step.input(1);
    return g.builder().apply(primitive, {g, index, zeros()}, {dim});
  });
  step.give(2, [&] {
    if (g.shape()[dim] == 0) return zeros();
    const Value index = step.input(1);
    const Value counts =
        primitive == Scatter ? survives(index, g.shape(), dim) : inside(index, g.shape()[dim]);
    return where(counts, gather(g, index, dim), 0);
  });
}

// An element and the updates that tie for its maximum share its gradient.
void scatter_max_rule(const Step& step) {
  const auto dim = step.get<std::int64_t>("dim");
  const Value result = step.output();
  const Value index = step.input(1);
  const DType dtype = result.dtype();
  const DType wide = compute_type(dtype);
  const Value stays = convert(eq(step.input(0), result), wide);
  const Value lands = inside(index, result.shape()[dim]);
  const Value wins = convert(lands & eq(step.input(2), gather(result, index, dim)), wide);
  const Value share =
      widen(step.gradient()) / index.builder().apply(ScatterAdd, {stays, index, wins}, {dim});
  step.give(0, [&] { return convert(stays * share, dtype); });
  step.give(2, [&] { return convert(where(lands, wins * gather(share, index, dim), 0), dtype); });
}

// The product of an update's fellows is that of those which are not 0, times the one that is, if
// one is.
void scatter_product_rule(const Step& step) {
  const auto dim = step.get<std::int64_t>("dim");
  const DType dtype = step.input_type(0).dtype;
  const Value g = widen(step.gradient());
  const Value index = step.input(1);
  const Value updates = widen(step.input(2));
  const auto over_all = [&](Primitive primitive, Value terms) {
    const Value start = full_like(g, primitive == ScatterAdd ? 0 : 1);
    return g.builder().apply(primitive, {start, index, terms}, {dim});
  };
  step.give(0, [&] { return convert(g * over_all(ScatterProduct, updates), dtype); });
  step.give(2, [&] {
    const auto over_others = [&](Value terms) {
      return gather(over_all(ScatterAdd, terms), index, dim) - terms;
    };
    const Value is_zero = eq(updates, 0);
    const Value factors = where(is_zero, 1, updates);
    const Value whole = g * widen(step.input(0)) * over_all(ScatterProduct, factors);
    const Value zeros = over_others(convert(is_zero, g.dtype()));
    const Value lone_zero = where(eq(zeros, 1), over_others(where(is_zero, updates, 0)), 0);
    const Value slope = gather(whole, index, dim) / factors * where(eq(zeros, 0), 1, lone_zero);
    return convert(where(inside(index, g.shape()[dim]), slope, 0), dtype);
  });
}

Value wide_gradient(const Step& step, Primitive primitive) {
  switch (primitive) {
    case ReduceProduct: return product_gradient(step);
    case Gather: return gather_gradient(step);
    case CumulativeProduct: return running_product_gradient(step);
    case CumulativeSum: {
      const auto dim = step.get<std::int64_t>("dim");
      return flip(cumulative_sum(flip(step.gradient(), dim), dim), dim);
    }
    default: fail_internal("not a gather, a scan or a product");
  }
}

}  // namespace

void indexed_rule(const Step& step, Primitive primitive) {
  // Nothing can be gathered from an empty dimension, but then no update lands either.
  const bool lands = is_scatter(primitive) && !step.input_type(0).shape.has_zero();
  if (lands && primitive == ScatterMax) return scatter_max_rule(step);
  if (lands && primitive == ScatterProduct) return scatter_product_rule(step);
  if (is_scatter(primitive)) return scatter_rule(step, primitive);
  step.give(0, [&] { return convert(wide_gradient(step, primitive), step.input_type(0).dtype); });
}

}  // namespace weft::autograd
