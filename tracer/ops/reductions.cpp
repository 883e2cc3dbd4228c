// Reductions and scans. A reduction's `dims` are as the user gave them: in any order, perhaps
// negative, and none for all.
#include "tracer/ops/reductions.h"

#include <algorithm>
#include <utility>

#include "tracer/ops/common/definition.h"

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

void add_reduction(Table& table, const char* name, Reduction reduction,
                   ArgTuple inputs = {"input"}) {
  table.add(name, std::move(inputs), {attribute<Dims>("dims"), attribute<bool>("keepdim")},
            [reduction](const Call& call) {
              const Dims dims = reduced_dims(call);
              const Value result = reduction(call, dims);
              return call.get<bool>("keepdim") ? unsqueeze(result, dims) : result;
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

Value wide_variance(const Call& call, const Dims& dims) {
  const Value x = widen(call.real("input"));
  const std::int64_t count = count_over(x.shape(), dims);
  const Value scale = count / maximum(count - convert(call["correction"], DType::Float64), 0);
  return moments(x, dims).variance * convert(scale, x.dtype());
}

Value variance(const Call& call, const Dims& dims) {
  return convert(wide_variance(call, dims), call["input"].dtype());
}

Value deviation(const Call& call, const Dims& dims) {
  const Value spread = wide_variance(call, dims);
  // Going around the root at 0 gives constant data a gradient of 0, as in PyTorch, and not NaN.
  const Value flat = eq(spread, 0);
  return convert(where(flat, 0, sqrt(where(flat, 1, spread))), call["input"].dtype());
}

template <Value (*Extreme)(Value, const Dims&)>
Value extreme(const Call& call, const Dims& dims) {
  const Value x = call["input"];
  if (count_over(x.shape(), dims) == 0) {
    call.refuse("there are no elements along the dimensions {} of {}", dims, x.shape());
  }
  return Extreme(x, dims);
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
  const Shape shape = candidate.shape();
  const std::int64_t count = count_over(shape, dims);
  const DType dtype = std::in_range<std::int32_t>(count) ? DType::Int32 : DType::Int64;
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
  add_reduction(table, "var", variance, {"input", "correction"});
  add_reduction(table, "std", deviation, {"input", "correction"});
  add_reduction(table, "amax", extreme<amax>);
  add_reduction(table, "amin", extreme<amin>);
  add_reduction(table, "argmax", index_of_extreme<amax>);
  add_reduction(table, "argmin", index_of_extreme<amin>);
  add_reduction(table, "all", all_op);
  add_reduction(table, "any", any_op);

  const AttributeSpec dim = attribute<std::int64_t>("dim");
  table.add("cumsum", {"input"}, {dim}, scan<Primitive::CumulativeSum>);
  table.add("cumprod", {"input"}, {dim}, scan<Primitive::CumulativeProduct>);
}

}  // namespace weft::ir::ops
