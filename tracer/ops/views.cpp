// Views, copies and conversions, as pure functions. What aliases what is the tensor's business.
#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {
namespace {

Value identity(const Call& call) { return call["input"]; }

Value to(const Call& call) { return convert(call["input"], call.get<DType>("dtype")); }

Value expand(const Call& call) {
  const Value x = call["input"];
  const Shape& shape = call.get<Shape>("shape");
  if (broadcast_shapes(x.shape(), shape) != shape) {
    call.refuse("{} cannot be broadcast to {}", x.shape(), shape);
  }
  return broadcast_to(x, shape);
}

Value copy(const Call& call) { return convert(expand(call), call.get<DType>("dtype")); }

Value reshape_op(const Call& call) { return reshape(call["input"], call.get<Shape>("shape")); }

Value permute_op(const Call& call) { return permute(call["input"], call.get<Dims>("dims")); }

Value transpose_op(const Call& call) {
  const Value x = call["input"];
  const std::int64_t dim0 = call.wrap_dim(call.get<std::int64_t>("dim0"), x.type().rank());
  const std::int64_t dim1 = call.wrap_dim(call.get<std::int64_t>("dim1"), x.type().rank());
  return dim0 == dim1 ? x : transpose(x, dim0, dim1);
}

Value slice(const Call& call) {
  return call.builder().apply(Primitive::Slice, {call["input"], call["start"]},
                              {call.get<std::int64_t>("dim"), call.get<std::int64_t>("length"),
                               call.get<std::int64_t>("step")});
}

Value select(const Call& call) {
  const std::int64_t dim = call.get<std::int64_t>("dim");
  const Value row = call.builder().apply(Primitive::Slice, {call["input"], call["index"]},
                                         {dim, std::int64_t{1}, std::int64_t{1}});
  const Shape from = row.shape();
  Shape shape;
  for (const std::int64_t kept : other_dims({dim}, from.size())) shape.push_back(from[kept]);
  return reshape(row, shape);
}

Value update_slice(const Call& call) {
  return call.builder().apply(Primitive::UpdateSlice,
                              {call["input"], call["update"], call["start"]},
                              {call.get<std::int64_t>("dim"), call.get<std::int64_t>("step")});
}

Value with_layout(const Call& call) {
  return call.builder().apply(Primitive::WithLayout, {call["input"]}, {call.get<Dims>("order")});
}

}  // namespace

void list_views(Table& table) {
  const auto integer = attribute<std::int64_t>;
  const AttributeSpec dtype = attribute<DType>("dtype");
  const AttributeSpec shape = attribute<Shape>("shape");

  table.add("clone", {"input"}, {}, identity);
  table.add("stop_gradient", {"input"}, {}, identity);
  table.add("to", {"input"}, {dtype}, to);
  table.add("copy", {"input"}, {dtype, shape}, copy);
  table.add("expand", {"input"}, {shape}, expand);
  table.add("reshape", {"input"}, {shape}, reshape_op);
  table.add("permute", {"input"}, {attribute<Dims>("dims")}, permute_op);
  table.add("transpose", {"input"}, {integer("dim0"), integer("dim1")}, transpose_op);
  table.add("slice", {"input", "start"}, {integer("dim"), integer("length"), integer("step")},
            slice);
  table.add("select", {"input", "index"}, {integer("dim")}, select);
  table.add("update_slice", {"input", "update", "start"}, {integer("dim"), integer("step")},
            update_slice);
  table.add("with_layout", {"input"}, {attribute<Dims>("order")}, with_layout);
}

}  // namespace weft::ir::ops
