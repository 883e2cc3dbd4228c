#include "tracer/ir/expand.h"

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/check.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/origin.h"

namespace weft::ir {
namespace {

using Keep = std::function<bool(const Op&)>;

std::vector<Value> expand_node(Builder& builder, const Node& node, std::span<const Value> operands,
                               const Keep& keep) {
  if (!node.op->define || keep(*node.op)) {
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
  const std::vector<Value> inputs = add_inputs_of(graph, builder);
  const std::vector<Value> outputs =
      replay(graph, inputs, [&](const Node& node, std::span<const Value> operands) {
        builder.set_origin(node.origin.empty() ? base_name(*node.op) : node.origin);
        return expand_node(builder, node, operands, keep);
      });
  return std::move(builder).finish(outputs);
}

OpRef graph_op(std::string_view name, Graph graph) {
  const auto op = std::make_shared<Op>();
  op->op_type_name = format_text("{}#{}", name, to_string(hash_of(graph)));
  op->inputs = {{"inputs", ArgTuple::Arity::Variadic}};
  op->outputs = {{"outputs", ArgTuple::Arity::Variadic}};
  op->has_checks = graph.has_checks();
  op->define = [body = std::move(graph)](Builder& builder, std::span<const Value> inputs,
                                         const Attributes&) {
    return replay(body, inputs, [&](const Node& node, std::span<const Value> operands) {
      return builder.apply(*node.op, operands, node.attributes);
    });
  };
  op->self = op;
  op->label = lasting_origin(name);
  return op;
}

}  // namespace weft::ir
