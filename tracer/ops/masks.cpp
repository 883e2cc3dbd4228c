// Writing through a mask of bools, and finding where it is set.
#include <vector>

#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

// The mask, broadcast together with the input.
Value mask_of(const Call& call) {
  const Value mask = call["mask"];
  if (mask.dtype() != DType::Bool) call.refuse("mask must be bool, but is {}", mask.dtype());
  const auto shape = broadcast_shapes(call["input"].shape(), mask.shape());
  if (!shape) {
    call.refuse("input {} and mask {} do not broadcast", call["input"].shape(), mask.shape());
  }
  return broadcast_to(mask, *shape);
}

// For each element of a vector of bools that is set, how many before it are.
Value ranks_in(Value mask) { return cumulative_sum(convert(mask, DType::Int64), 0) - 1; }

Value masked_fill(const Call& call) {
  const Value value = call["value"];
  if (value.type().rank() != 0) call.refuse("value must be a scalar, but is {}", value.shape());
  const Value mask = mask_of(call);
  return where(mask, convert(value, call["input"].dtype()), call["input"]);
}

Value masked_scatter(const Call& call) {
  const Value mask = mask_of(call);
  const Value source = flatten(call.typed_like("input", "source"));
  const Size count = source.shape().numel();
  const Value ranks = ranks_in(flatten(mask));
  check(ranks < count, "masked_scatter: the mask selects more than the {size} elements of source",
        {count});
  if (count == 0) return broadcast_to(call["input"], mask.shape());
  return where(mask, reshape(take(source, 0, ranks), mask.shape()), call["input"]);
}

// The caller has read the count from the input.
Value nonzero(const Call& call) {
  Builder& builder = call.builder();
  const Extents shape = call["input"].shape();
  const Size count = call.get<Size>("count");
  if (count == 0 || shape.empty()) {
    return constant(builder, 0, {DType::Int64, {count, shape.size()}});
  }
  const Value mask = flatten(convert(call["input"], DType::Bool));
  const Value slots = where(mask, ranks_in(mask), -1);
  const Value found = scatter(constant(builder, 0, {DType::Int64, {count}}), 0, slots,
                              positions(builder, shape.numel()), Write::Distinct);
  const Extents strides = strides_of(shape, dim_range(0, shape.size()));
  std::vector<Value> columns;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    columns.push_back(unsqueeze(found / strides[dim] % shape[dim], {1}));
  }
  return concatenate(columns, 1);
}

}  // namespace

void list_masks(Table& table) {
  table.add("masked_fill", {"input", "mask", "value"}, {}, masked_fill);
  table.add("masked_scatter", {"input", "mask", "source"}, {}, masked_scatter);
  table.add("nonzero", {"input"}, {size_attribute<std::int64_t>("count")}, nonzero);
}

}  // namespace weft::ir::ops
