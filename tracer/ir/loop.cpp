#include "tracer/ir/loop.h"

#include <utility>

namespace weft::ir {

LoopForm form_of(const Node& loop) {
  return {loop.attribute<Size>("steps"),
          static_cast<std::size_t>(loop.attribute<std::int64_t>("carries")),
          static_cast<std::size_t>(loop.attribute<std::int64_t>("sequences")),
          loop.attribute<bool>("reverse")};
}

Type stacked(const Type& type, Size steps) {
  Type whole{type.dtype, {steps}};
  for (const Size size : type.shape) whole.shape.push_back(size);
  return whole;
}

Type unstacked(const Type& type) {
  return {type.dtype, Extents(std::span<const Size>(type.shape).subspan(1))};
}

std::vector<Value> apply_loop(Builder& builder, const LoopForm& form,
                              std::span<const Value> operands, Graph body) {
  return builder.apply(
      primitive_op(Primitive::Loop), operands,
      {form.steps, static_cast<std::int64_t>(form.carries),
       static_cast<std::int64_t>(form.sequences), form.reverse, Body(std::move(body))});
}

std::vector<Value> apply_with_body(Builder& builder, const Node& loop,
                                   std::span<const Value> operands, Graph body) {
  return apply_loop(builder, form_of(loop), operands, std::move(body));
}

}  // namespace weft::ir
