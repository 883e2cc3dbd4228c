#include "tracer/expand.h"

#include <memory>
#include <string>
#include <utility>

#include "runtime/check.h"
#include "tracer/graph_hash.h"
#include "tracer/origin.h"

namespace weft::ir {
namespace {

using Keep = std::function<bool(const Op&)>;

// Walks `graph`, with `apply(node, operands)` giving each node's results.
template <typename Apply>
std::vector<Value> replay(const Graph& graph, std::span<const Value> inputs, const Apply& apply) {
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

std::vector<Value> expand_node(Builder& builder, const Node& node, std::span<const Value> operands,
                               const Keep& keep) {
  if (node.op->primitive || keep(*node.op)) {
    return builder.apply(*node.op, operands, node.attributes);
  }
  // A definition may use other composites, so it is written apart and then expanded in turn.
  Builder body;
  std::vector<Value> parameters;
  for (const Value operand : operands) parameters.push_back(body.input(operand.type()));
  const std::vector<Value> results = node.op->define(body, parameters, node.attributes);
  return replay(std::move(body).finish(results), operands,
                [&](const Node& inner, std::span<const Value> inner_operands) {
                  return expand_node(builder, inner, inner_operands, keep);
                });
}

}  // namespace

Graph expand_composites(const Graph& graph) {
  return expand_composites(graph, [](const Op&) { return false; });
}

Graph expand_composites(const Graph& graph, const Keep& keep) {
  Builder builder;
  std::vector<Value> inputs;
  for (const ValueId input : graph.inputs()) inputs.push_back(builder.input(graph.type(input)));
  const std::vector<Value> outputs =
      replay(graph, inputs, [&](const Node& node, std::span<const Value> operands) {
        builder.set_origin(node.origin.empty() ? base_name(*node.op) : node.origin);
        return expand_node(builder, node, operands, keep);
      });
  return std::move(builder).finish(outputs);
}

std::vector<Value> inline_graph(Builder& builder, const Graph& graph,
                                std::span<const Value> inputs) {
  return replay(graph, inputs, [&](const Node& node, std::span<const Value> operands) {
    return builder.apply(*node.op, operands, node.attributes);
  });
}

OpRef graph_op(std::string_view name, Graph graph) {
  const auto op = std::make_shared<Op>();
  op->op_type_name = format_text("{}#{}", name, to_string(hash_of(graph)));
  op->inputs = {{"inputs", ArgTuple::Arity::Variadic}};
  op->outputs = {{"outputs", ArgTuple::Arity::Variadic}};
  op->define = [body = std::move(graph)](Builder& builder, std::span<const Value> inputs,
                                         const Attributes&) {
    return inline_graph(builder, body, inputs);
  };
  op->self = op;
  op->label = lasting_origin(name);
  return op;
}

}  // namespace weft::ir
