#include "tracer/ir/builder.h"

#include "runtime/base/check.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/graph_check.h"
#include "tracer/ir/result_types.h"

namespace weft::ir {
namespace {

std::vector<ValueId> ids_in(const Builder& builder, std::span<const Value> values) {
  std::vector<ValueId> ids;
  ids.reserve(values.size());
  for (const Value value : values) {
    WEFT_ASSERT(value && &value.builder() == &builder);
    ids.push_back(value.id());
  }
  return ids;
}

}  // namespace

std::vector<Value> Builder::apply(const Op& op, std::span<const Value> inputs,
                                  Attributes attributes) {
  std::vector<Type> types;
  types.reserve(inputs.size());
  for (const Value input : inputs) {
    WEFT_ASSERT(input);
    types.push_back(input.type());
  }
  normalize_attributes(op, attributes);

  const InferredTypes inferred = infer_types(op, types, attributes);
  if (inferred.has_checks) graph_.note_checks();
  return append(op, inputs, std::move(attributes), inferred.results);
}

std::vector<Value> Builder::append(const Op& op, std::span<const Value> inputs,
                                   Attributes attributes, std::span<const Type> results) {
  const Node& node = graph_.add_node(op, ids_in(*this, inputs), std::move(attributes), results,
                                     origin_.empty() ? base_name(op) : origin_);
  std::vector<Value> values;
  for (const ValueId id : node.outputs) values.emplace_back(*this, id);
  return values;
}

Value Builder::apply(Primitive primitive, std::initializer_list<Value> inputs,
                     Attributes attributes) {
  const std::vector<Value> results = apply(primitive_op(primitive), inputs, std::move(attributes));
  WEFT_ASSERT(results.size() == 1);
  return results.front();
}

Graph Builder::finish(std::span<const Value> outputs) && {
  for (const ValueId id : ids_in(*this, outputs)) graph_.add_output(id);
  if (check_finished_graph) check_finished_graph(graph_);
  return std::move(graph_);
}

std::vector<Value> add_inputs_of(const Graph& graph, Builder& builder) {
  std::vector<Value> inputs;
  for (const ValueId input : graph.inputs()) inputs.push_back(builder.input(graph.type(input)));
  return inputs;
}

Graph graph_of_call(const Op& op, std::span<const Type> inputs, const Attributes& attributes) {
  Builder builder;
  std::vector<Value> operands;
  for (const Type& type : inputs) operands.push_back(builder.input(type));
  const std::vector<Value> outputs = builder.apply(op, operands, attributes);
  return std::move(builder).finish(outputs);
}

std::vector<Value> inline_graph(const Graph& graph, Builder& builder,
                                std::span<const Value> inputs) {
  return replay(graph, inputs, [&](const Node& node, std::span<const Value> operands) {
    return builder.apply(*node.op, operands, node.attributes);
  });
}

std::vector<Value> replay(
    const Graph& graph, std::span<const Value> inputs,
    const std::function<std::vector<Value>(const Node&, std::vector<Value>)>& apply) {
  WEFT_ASSERT(inputs.size() == graph.inputs().size());
  std::vector<Value> values(graph.value_count());
  const auto gather = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> gathered;
    gathered.reserve(ids.size());
    for (const ValueId id : ids) gathered.push_back(values[id]);
    return gathered;
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  for (const Node& node : graph.nodes()) {
    const std::vector<Value> results = apply(node, gather(node.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  return gather(graph.outputs());
}

}  // namespace weft::ir
