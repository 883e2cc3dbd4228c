// Reductions and scans. A reduction's `dims` are as the user gave them: in any order, perhaps
// negative, and none for all.
#include "tracer/ops/reductions.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/unary.h"

namespace weft::ir::ops {
namespace {

using Reduction = Value (*)(const Call&, const Dims&);

Dims reduced_dims(const Call& call) {
  const std::size_t rank = call["input"].type().rank();
  const Dims& given = call.get<Dims>("dims");
  Dims dims;
  for (const std::int64_t dim : given) dims.push_back(call.wrap_dim(dim, rank));
  std::ranges::sort(dims);
  if (const auto* repeated = std::ranges::adjacent_find(dims); repeated != dims.end()) {
    call.refuse("dimension {} appears twice in {}", *repeated, given);
  }
  return dims.empty() || rank == 0 ? dim_range(0, rank) : dims;
}

std::vector<AttributeSpec> reduction_attributes() {
  return {attribute<Dims>("dims"), attribute<bool>("keepdim")};
}

Value shaped(const Call& call, Value result, const Dims& dims) {
  return call.get<bool>("keepdim") ? unsqueeze(result, dims) : result;
}

void add_reduction(Table& table, const char* name, Reduction reduction, ArgTuple inputs = {"input"},
                   std::vector<AttributeSpec> attributes = reduction_attributes()) {
  table.add(name, std::move(inputs), std::move(attributes), [reduction](const Call& call) {
    const Dims dims = reduced_dims(call);
    return shaped(call, reduction(call, dims), dims);
  });
}

// The input of a sum or a product: integers and bools accumulate in int64.
Value accumulated(const Call& call) {
  const Value x = call["input"];
  return is_floating_point(x.dtype()) ? x : convert(x, DType::Int64);
}

Value sum_op(const Call& call, const Dims& dims) { return sum(accumulated(call), dims); }

Value prod_op(const Call& call, const Dims& dims) { return prod(accumulated(call), dims); }

template <Primitive Scan>
Value scan(const Call& call) {
  const Value x = accumulated(call);
  const std::int64_t dim = call.wrap_dim(call.get<std::int64_t>("dim"), x.type().rank());
  return x.type().rank() == 0 ? x : call.builder().apply(Scan, {x}, {dim});
}

Value mean(const Call& call, const Dims& dims) {
  const Value x = call.real("input");
  return convert(sum(widen(x), dims) / count_over(x.shape(), dims), x.dtype());
}

Value nansum(const Call& call, const Dims& dims) {
  const Value x = accumulated(call);
  return sum(where(is_nan(x), 0, x), dims);
}

Value count(Value flags, const Dims& dims) { return sum(convert(flags, DType::Int64), dims); }

Value count_nonzero(const Call& call, const Dims& dims) {
  return count(ne(call["input"], 0), dims);
}

Value nanmean(const Call& call, const Dims& dims) {
  const Value x = widen(call.real("input"));
  const Value total = sum(where(is_nan(x), 0, x), dims);
  return convert(total / convert(count(~is_nan(x), dims), x.dtype()), call["input"].dtype());
}

// `function`, which is 0 at 0, with a gradient of 0 there, as in PyTorch, and not NaN.
template <typename Function>
Value flat_at_zero(Value x, const Function& function) {
  const Value zero = eq(x, 0);
  return where(zero, 0, function(where(zero, 1, x)));
}

// The variance, or with `root` the deviation, and then the mean.
std::vector<Value> spread_and_mean(const Call& call, bool root) {
  const Dims dims = reduced_dims(call);
  const Value x = widen(call.real("input"));
  const Size size = count_over(x.shape(), dims);
  const Value scale = size / maximum(size - convert(call["correction"], DType::Float64), 0);
  const auto [average, variance] = moments(x, dims);
  const Value spread = variance * convert(scale, x.dtype());
  const auto result = [&](Value wide) {
    return shaped(call, convert(wide, call["input"].dtype()), dims);
  };
  return {result(root ? flat_at_zero(spread, sqrt) : spread), result(average)};
}

Value logsumexp(const Call& call, const Dims& dims) {
  const DType dtype = real_type_for(call["input"].dtype());
  const Value x = convert(call["input"], compute_type(dtype));
  if (count_over(x.shape(), dims) == 0) return convert(log(sum(x, dims)), dtype);
  const Value peak = amax(stop_gradient(x), dims);
  const Value shift = where(is_inf(peak), 0, peak);
  return convert(log(sum(exp(x - unsqueeze(shift, dims)), dims)) + shift, dtype);
}

void expect_elements(const Call& call, const Dims& dims) {
  if (const Extents shape = call["input"].shape(); count_over(shape, dims) == 0) {
    call.refuse("there are no elements along the dimensions {} of {}", dims, shape);
  }
}

template <Value (*Extreme)(Value, const Dims&)>
Value extreme(const Call& call, const Dims& dims) {
  expect_elements(call, dims);
  return Extreme(call["input"], dims);
}

// For a `p` that has a formula of its own: 0, 1, 2 or an infinity.
Value norm(const Call& call, const Dims& dims) {
  const Value x = widen(call.real("input"));
  const double p = call.get<double>("p");
  const auto result = [&](Value wide) { return convert(wide, call["input"].dtype()); };
  // Ones that depend on `x`, so that the count has a gradient, of 0.
  if (p == 0) return result(sum(where(ne(x, 0), abs(copysign(1, x)), 0), dims));
  if (p == 1) return result(sum(abs(x), dims));
  if (p == 2) return result(flat_at_zero(sum(x * x, dims), sqrt));
  expect_elements(call, dims);
  return result(p > 0 ? amax(abs(x), dims) : amin(abs(x), dims));
}

// An element of 0 takes no gradient. With a negative `p` it makes the norm 0.
Value power_norm(const Call& call, const Dims& dims) {
  const Value x = widen(call.real("input"));
  const Value p = convert(call["p"], x.dtype());
  const Value total = sum(flat_at_zero(abs(x), [&](Value size) { return pow(size, p); }), dims);
  const Value root = flat_at_zero(total, [&](Value powers) { return pow(powers, 1 / p); });
  const Value vanishes = any(eq(x, 0), dims);
  return convert(where(vanishes & (p < 0) & ~is_nan(root), 0, root), call["input"].dtype());
}

template <Value (*Extreme)(Value, const Dims&)>
Value index_of_extreme(const Call& call, const Dims& dims) {
  const Value candidate = attains(call["input"], extreme<Extreme>(call, dims), dims);
  return convert(first_index(candidate, dims), DType::Int64);
}

Value all_op(const Call& call, const Dims& dims) { return all(call["input"], dims); }

Value any_op(const Call& call, const Dims& dims) { return any(call["input"], dims); }

}  // namespace

Value flat_index(Builder& builder, const Dims& dims, const Type& type) {
  Value index;
  for (const std::int64_t dim : dims) {
    const Value coordinate = iota(builder, dim, type);
    index = index ? index * type.shape[dim] + coordinate : coordinate;
  }
  return index ? index : constant(builder, 0, type);
}

Value first_index(Value candidate, const Dims& dims) {
  const Extents shape = candidate.shape();
  const Size count = count_over(shape, dims);
  const DType dtype =
      count <= std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
  return amin(where(candidate, flat_index(candidate.builder(), dims, {dtype, shape}), count), dims);
}

Value attains(Value x, Value extreme, const Dims& dims) {
  const Value equal = eq(x, unsqueeze(extreme, dims));
  return is_floating_point(x.dtype()) ? equal | is_nan(x) : equal;
}

void list_reductions(Table& table) {
  add_reduction(table, "sum", sum_op);
  add_reduction(table, "prod", prod_op);
  add_reduction(table, "mean", mean);
  add_reduction(table, "nansum", nansum);
  add_reduction(table, "nanmean", nanmean);
  add_reduction(table, "count_nonzero", count_nonzero);
  add_reduction(table, "logsumexp", logsumexp);
  add_reduction(table, "norm", norm, {"input"},
                {attribute<Dims>("dims"), attribute<bool>("keepdim"), attribute<double>("p")});
  add_reduction(table, "power_norm", power_norm, {"input", "p"});
  add_reduction(table, "amax", extreme<amax>);
  add_reduction(table, "amin", extreme<amin>);
  add_reduction(table, "argmax", index_of_extreme<amax>);
  add_reduction(table, "argmin", index_of_extreme<amin>);
  add_reduction(table, "all", all_op);
  add_reduction(table, "any", any_op);

  for (const bool root : {false, true}) {
    const std::string name = root ? "std" : "var";
    const ArgTuple inputs = {"input", "correction"};
    table.add(name, inputs, reduction_attributes(),
              [root](const Call& call) { return spread_and_mean(call, root)[0]; });
    table.add(name + "_mean", inputs, {"spread", "mean"}, reduction_attributes(),
              [root](const Call& call) { return spread_and_mean(call, root); });
  }

  const AttributeSpec dim = attribute<std::int64_t>("dim");
  table.add("cumsum", {"input"}, {dim}, scan<Primitive::CumulativeSum>);
  table.add("cumprod", {"input"}, {dim}, scan<Primitive::CumulativeProduct>);
}

}  // namespace weft::ir::ops
