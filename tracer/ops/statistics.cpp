// Counts, quantiles and differences of neighbours.
#include <limits>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/sorting.h"

namespace weft::ir::ops {
namespace {

// How often each of `bins` comes up in the vector `index`, or the sums of `weights` there.
Value tally(Value index, Size bins, Value weights) {
  if (!weights) weights = full_like(index, 1);
  return scatter(constant(index.builder(), 0, {weights.dtype(), {bins}}), 0, index, weights,
                 Write::Add);
}

// The caller has read the length from the input.
Value bincount(const Call& call) {
  const Value index = integers(call, "input");
  if (index.type().rank() != 1) call.refuse("input must be a vector, but is {}", index.shape());
  check(index >= 0, index, "bincount: input must not be negative, but has {}");
  Value weights = call["weights"];
  if (weights && weights.shape() != index.shape()) {
    call.refuse("weights {} must have the shape of input {}", weights.shape(), index.shape());
  }
  if (weights && weights.dtype() != DType::Float32) weights = convert(weights, DType::Float64);
  return tally(index, call.get<Size>("length"), weights);
}

Value histc(const Call& call) {
  const DType dtype = call.real("input").dtype();
  const Value x = flatten(widen(stop_gradient(call["input"])));
  const Size bins = call.get<Size>("bins");
  if (bins < 1) call.refuse("bins must be positive, but is {}", bins);
  Value low = convert(call["min"], x.dtype());
  Value high = convert(call["max"], x.dtype());
  if (call.get<bool>("from_data") && x.shape()[0] > 0) {
    const Value least = amin(x, {0});
    const Value greatest = amax(x, {0});
    check(greatest - least < std::numeric_limits<double>::infinity(),
          "histc: the range of input is not finite");
    const Value margin = convert(eq(least, greatest), x.dtype());
    low = least - margin;
    high = greatest + margin;
  }
  const Value offset = x - low;
  const Value bin = minimum(convert(offset * bins / (high - low), DType::Int64), bins - 1);
  const Value from_low = x >= low;
  return convert(tally(where(from_low & (x <= high), bin, -1), bins, {}), dtype);
}

// Along the last dimension, for a vector `q`, which then comes first.
Value quantile(const Call& call) {
  const DType dtype = call.real("input").dtype();
  const Value x = widen(call["input"]);
  const std::int64_t last = std::ssize(x.shape()) - 1;
  const Size size = x.shape().back();
  if (size == 0) call.refuse("there are no elements along the dimension");
  if (call.real("q").type().rank() > 1)
    call.refuse("q must be a number or a vector, but is {}", call["q"].shape());
  const Value q = flatten(convert(call["q"], DType::Float64));
  const Value from_zero = q >= 0;
  check(from_zero & (q <= 1), q, "quantile: q must be from 0 to 1, but is {}");

  const Value order = sorted_indices(x, last, size, Order::Ascending);
  const Extents shape = with_dim_as(x.shape(), last, q.shape());
  // NaN sorts last, and then stands for every quantile.
  const Value has_nan = is_nan(gather(x, slice(order, last, size - 1, 1), last));
  const auto at = [&](Value rank) {
    const Value place = where(has_nan, size - 1, broadcast_to(convert(rank, DType::Int64), shape));
    return gather(x, gather(order, place, last), last);
  };
  const auto& interpolation = call.get<std::string>("interpolation");
  const Value rank = q * (size - 1);
  const Value below = floor(rank);
  const Value above = -floor(-rank);
  Value result;
  if (interpolation == "linear" || interpolation == "midpoint") {
    const Value share =
        convert(interpolation == "linear" ? rank - below : full_like(rank, 0.5), x.dtype());
    const Value low = at(below);
    const Value high = at(above);
    const Value gap = high - low;
    const Value from_low = low + gap * share;
    result = where(share < 0.5, from_low, high - gap * (1 - share));
  } else {
    result = at(interpolation == "lower"    ? below
                : interpolation == "higher" ? above
                                            : ir::call(table_op<"round">(), {rank}));
  }
  result = permute(result, joined(Dims{last}, dim_range(0, last)));
  return convert(reshape(result, joined(call["q"].shape(), sizes_between(shape, 0, last))), dtype);
}

Value diff(const Call& call) {
  Value x = call["input"];
  if (x.type().rank() == 0) call.refuse("input must have a dimension");
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), x.type().rank());
  const auto order = call.get<std::int64_t>("n");
  if (order < 0) call.refuse("n must not be negative, but is {}", order);
  for (std::int64_t round = 0; round < order && x.shape()[dim] > 0; ++round) {
    const Size length = x.shape()[dim] - 1;
    const Value later = slice(x, dim, 1, length);
    const Value earlier = slice(x, dim, 0, length);
    x = x.dtype() == DType::Bool ? later ^ earlier : later - earlier;
  }
  return x;
}

}  // namespace

void list_statistics(Table& table) {
  table.add("bincount", {"input", {"weights", kOptional}}, {size_attribute<std::int64_t>("length")},
            bincount);
  table.add("histc", {"input", "min", "max"},
            {size_attribute<std::int64_t>("bins"), attribute<bool>("from_data")}, histc);
  table.add("quantile", {"input", "q"}, {attribute<std::string>("interpolation")}, quantile);
  table.add("diff", {"input"}, {attribute<std::int64_t>("n"), attribute<std::int64_t>("dim")},
            diff);
}

}  // namespace weft::ir::ops
