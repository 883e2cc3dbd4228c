#include "jit/passes/half_products.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;

// For each value, the one dtype that all its users convert it to, or else its own.
std::vector<DType> needed_types(const ir::Graph& graph) {
  std::vector<std::optional<DType>> needed(graph.value_count());
  const auto need = [&](ir::ValueId value, DType dtype) {
    needed[value] = needed[value].value_or(dtype) == dtype ? dtype : graph.type(value).dtype;
  };
  const auto type_for = [&](ir::ValueId value) {
    return needed[value].value_or(graph.type(value).dtype);
  };
  for (const ir::ValueId output : graph.outputs()) need(output, graph.type(output).dtype);
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    for (const ir::ValueId input : node.inputs) {
      need(input, node.is(Primitive::Convert) ? graph.type(node.outputs[0]).dtype
                  : only_reorders(node)       ? type_for(node.outputs[0])
                                              : graph.type(input).dtype);
    }
  }
  std::vector<DType> types(needed.size());
  std::ranges::transform(std::views::iota(ir::ValueId{0}, static_cast<ir::ValueId>(types.size())),
                         types.begin(), type_for);
  return types;
}

// The same elements in a half type, if `value` is a view of one that was widened. Otherwise null.
Value half_source(Value value) {
  ir::Builder& builder = value.builder();
  std::vector<ir::Node> views;
  const ir::Node* node = builder.graph().producer(value.id());
  for (; node != nullptr && (only_reorders(*node) || node->is(Primitive::Broadcast));
       node = builder.graph().producer(node->inputs[0])) {
    views.push_back(*node);
  }
  if (node == nullptr || !widens_half(builder.graph(), *node)) return {};
  Value source(builder, node->inputs[0]);
  for (const ir::Node& view : std::views::reverse(views)) {
    source = copy_node(builder, view, {&source, 1})[0];
  }
  return source;
}

// Null if `node` is not a product of widened operands.
Value narrowed_product(const ir::Node& node, std::span<const Value> inputs, DType needed) {
  std::vector operands{half_source(inputs[0]), half_source(inputs[1])};
  if (!operands[0] || !operands[1] || operands[0].dtype() != operands[1].dtype()) return {};
  if (needed != operands[0].dtype()) std::ranges::transform(operands, operands.begin(), ir::widen);
  return ir::widen(copy_node(inputs[0].builder(), node, operands)[0]);
}

}  // namespace

ir::Graph narrow_half_products(const ir::Graph& graph) {
  const std::vector<DType> needed = needed_types(graph);
  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
                   const ir::ValueId output = node.outputs[0];
                   Value narrowed;
                   if (is_product(node)) narrowed = narrowed_product(node, inputs, needed[output]);
                   if (node.is(Primitive::Convert)) narrowed = half_source(inputs[0]);
                   return narrowed && narrowed.dtype() == graph.type(output).dtype
                              ? std::vector{narrowed}
                              : copy_node(builder, node, inputs);
                 });
}

}  // namespace weft::compiler
