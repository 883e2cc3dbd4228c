// New tensors.
#include "tracer/ops/creation.h"

#include "tracer/ir/shape_rules.h"
#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

Value zeros(const Call& call) { return constant(call.builder(), 0, requested_type(call)); }

Value ones(const Call& call) { return constant(call.builder(), 1, requested_type(call)); }

Value full(const Call& call) {
  const Type type = requested_type(call);
  return broadcast_to(convert(call["value"], type.dtype), type.shape);
}

// Computed in the type of `start` and `step`, which is int64 or float64, and rounded once.
Value arange(const Call& call) {
  const Type type = requested_type(call);
  const Value start = call["start"];
  const Value index = iota(call.builder(), 0, {start.dtype(), type.shape});
  return convert(start + index * call["step"], type.dtype);
}

// In float64, and each half from its own end.
Value evenly_spaced(const Call& call) {
  const Extents shape = requested_type(call).shape;
  const Size last = max(shape[0] - 1, 1);
  const Value index = iota(call.builder(), 0, {DType::Float64, shape});
  const Value step = (call["end"] - call["start"]) / last;
  const Value from_start = index * 2 < last;
  const Value offset = where(from_start, index, index - last) * step;
  return where(from_start, call["start"], call["end"]) + offset;
}

Value linspace(const Call& call) { return convert(evenly_spaced(call), call.get<DType>("dtype")); }

Value logspace(const Call& call) {
  return convert(pow(call["base"], evenly_spaced(call)), call.get<DType>("dtype"));
}

Value eye(const Call& call) {
  const Type type = requested_type(call);
  return convert(eq(heights_in(call.builder(), type.shape[0], type.shape[1]), 0), type.dtype);
}

}  // namespace

std::vector<AttributeSpec> type_attributes() {
  return {attribute<DType>("dtype"), size_attribute<Shape>("shape")};
}

Type requested_type(const Call& call) {
  Type type{call.get<DType>("dtype"), call.get<Extents>("shape")};
  if (const auto fault = shape_rules::fault_in(type)) call.refuse("{}", *fault);
  return type;
}

void list_creation(Table& table) {
  table.add("zeros", {}, type_attributes(), zeros);
  table.add("ones", {}, type_attributes(), ones);
  table.add("full", {"value"}, type_attributes(), full);
  table.add("arange", {"start", "step"}, type_attributes(), arange);
  table.add("linspace", {"start", "end"}, type_attributes(), linspace);
  table.add("logspace", {"start", "end", "base"}, type_attributes(), logspace);
  table.add("eye", {}, type_attributes(), eye);
}

}  // namespace weft::ir::ops
