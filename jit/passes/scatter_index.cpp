#include "jit/passes/scatter_index.h"

#include <vector>

#include "jit/passes/rewrite.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;

// An index is clamped and gated after it is broadcast, which takes 4 primitives.
constexpr int kMaxIndexDepth = 6;

// `index` with a size of 1 in each dimension along which it is known to be the same.
Value without_repeats(Value index, int depth = kMaxIndexDepth) {
  ir::Builder& builder = index.builder();
  const ir::Node* producer = builder.graph().producer(index.id());
  if (producer == nullptr || depth == 0) return index;
  const ir::Node node = *producer;  // The graph grows below.
  if (node.is(Primitive::Broadcast)) return without_repeats({builder, node.inputs[0]}, depth - 1);
  ir::Type type{index.dtype(), Shape(std::vector(index.type().rank(), 1))};
  if (node.is(Primitive::Constant)) {
    return builder.apply(Primitive::Constant, {},
                         {node.attributes.front(), type.dtype, type.shape});
  }
  if (node.is(Primitive::Iota)) {
    const auto dim = node.attribute<std::int64_t>("dim");
    type.shape[dim] = index.shape()[dim];
    return iota(builder, dim, type);
  }
  if (!ir::is_elementwise(node.primitive())) return index;
  std::vector<Value> operands;
  for (const ir::ValueId input : node.inputs) {
    operands.push_back(without_repeats({builder, input}, depth - 1));
    type.shape = ir::broadcast_shapes(type.shape, operands.back().shape()).value();
  }
  if (same(type, index.type())) return index;
  for (Value& operand : operands) operand = broadcast_to(operand, type.shape);
  return copy_node(builder, node, operands)[0];
}

}  // namespace

Value distinct_lines(Value index, std::int64_t dim) {
  const Value few = without_repeats(index);
  return broadcast_to(few, ir::ops::with_dim_as(few.shape(), dim, {index.shape()[dim]}));
}

}  // namespace weft::compiler
