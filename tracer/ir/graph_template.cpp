#include "tracer/ir/graph_template.h"

#include <utility>
#include <variant>

#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

Type substituted_type(const Type& type, std::span<const Size> values) {
  return {type.dtype, substituted(type.shape, values)};
}

Attributes substituted_attributes(const Node& node, std::span<const Size> values) {
  Attributes attributes = node.attributes;
  for (Attribute& attribute : attributes) {
    if (auto* size = std::get_if<Size>(&attribute)) *size = substituted(*size, values);
    if (auto* sizes = std::get_if<Extents>(&attribute)) *sizes = substituted(*sizes, values);
    if (auto* body = std::get_if<Body>(&attribute))
      *body = Body(substituted(body->graph(), values));
  }
  normalize_attributes(*node.op, attributes);
  return attributes;
}

}  // namespace

Size substituted(Size size, std::span<const Size> values) {
  return Symbols::substitute(size, values);
}

Extents substituted(const Extents& sizes, std::span<const Size> values) {
  Extents result = sizes;
  for (Size& size : result) size = substituted(size, values);
  return result;
}

Graph substituted(const Graph& graph, std::span<const Size> values) {
  Graph result;
  std::vector<ValueId> renamed(graph.value_count());
  for (const ValueId input : graph.inputs()) {
    renamed[input] = result.add_input(substituted_type(graph.type(input), values));
  }
  for (const Node& node : graph.nodes()) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(renamed[input]);
    std::vector<Type> types;
    for (const ValueId id : node.outputs) types.push_back(substituted_type(graph.type(id), values));
    const Node& added = result.add_node(*node.op, std::move(inputs),
                                        substituted_attributes(node, values), types, node.origin);
    for (std::size_t i = 0; i < types.size(); ++i) renamed[node.outputs[i]] = added.outputs[i];
  }
  for (const ValueId output : graph.outputs()) result.add_output(renamed[output]);
  if (graph.has_checks()) result.note_checks();
  return result;
}

GraphTemplate::GraphTemplate(const Graph& graph, const Symbols& symbols)
    : symbols_(std::make_shared<Symbols>(Heuristics::Deferred)) {
  for (const Size symbol : symbols.all()) symbols_->add(symbol.sample(), symbol.estimate());
  graph_ = substituted(graph, symbols_->all());
  symbols_->clear_guards();
}

std::size_t GraphTemplate::bytes() const { return graph_.bytes() + symbols_->bytes(); }

// Where the sizes have symbols, this tells them which are equal.
void GraphTemplate::expect_input(std::size_t input, const Type& type,
                                 std::span<const Size> values) const {
  WEFT_ASSERT(type == substituted_type(graph_.type(graph_.inputs().at(input)), values));
}

std::vector<Type> GraphTemplate::result_types(std::span<const Type> inputs,
                                              std::span<const Size> values) const {
  WEFT_ASSERT(values.size() == symbols_->all().size());
  for (std::size_t i = 0; i < inputs.size(); ++i) expect_input(i, inputs[i], values);
  std::vector<Type> results;
  results.reserve(graph_.outputs().size());
  for (const ValueId output : graph_.outputs()) {
    results.push_back(substituted_type(graph_.type(output), values));
  }
  return results;
}

std::vector<Value> GraphTemplate::apply(Builder& builder, std::span<const Value> inputs,
                                        std::span<const Size> values) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) expect_input(i, inputs[i].type(), values);
  return replay(graph_, inputs, [&](const Node& node, std::vector<Value> operands) {
    const Attributes attributes = substituted_attributes(node, values);
    const bool is_idle = (node.is(Primitive::Broadcast) || node.is(Primitive::Reshape)) &&
                         same(operands[0].shape(), as_extents(attributes.front()));
    return is_idle ? operands : builder.apply(*node.op, operands, attributes);
  });
}

}  // namespace weft::ir
