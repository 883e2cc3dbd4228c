#include "tracer/ir/expand.h"

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/check.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/loop.h"
#include "tracer/ir/origin.h"

namespace weft::ir {
namespace {

using Keep = std::function<bool(const Op&)>;

Graph defined_on(const Node& node, std::span<const Type> types) {
  Builder body;
  std::vector<Value> parameters;
  for (const Type& type : types) parameters.push_back(body.input(type));
  const std::vector<Value> results = node.op->define(body, parameters, node.attributes);
  return std::move(body).finish(results);
}

std::vector<Value> expand_node(Builder& builder, const Node& node, std::span<const Value> operands,
                               const Keep& keep) {
  if (const Graph* body = node.body()) {
    return apply_with_body(builder, node, operands, expand_composites(*body, keep));
  }
  if (!node.op->define || keep(*node.op)) {
    return builder.apply(*node.op, operands, node.attributes);
  }
  // A definition may use other composites, so it is written apart and then expanded in turn.
  std::vector<Type> types;
  for (const Value operand : operands) types.push_back(operand.type());
  return replay(defined_on(node, types), operands,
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

Graph definition_of(const Graph& graph, const Node& node) {
  std::vector<Type> types;
  for (const ValueId input : node.inputs) types.push_back(graph.type(input));
  return defined_on(node, types);
}

std::shared_ptr<Op> make_hashed_op(std::string_view name, Hash hash) {
  const auto op = std::make_shared<Op>();
  op->op_type_name = format_text("{}#{}", name, to_string(hash));
  op->inputs = {{"inputs", ArgTuple::Arity::Variadic}};
  op->outputs = {{"outputs", ArgTuple::Arity::Variadic}};
  op->self = op;
  op->label = lasting_origin(name);
  return op;
}

OpRef graph_op(std::string_view name, Graph graph) {
  WEFT_ASSERT(graph.symbols() == nullptr);
  const auto op = make_hashed_op(name, hash_of(graph));
  op->define = [body = std::move(graph)](Builder& builder, std::span<const Value> inputs,
                                         const Attributes&) {
    return inline_graph(body, builder, inputs);
  };
  return op;
}

OpRef graph_op(std::string_view name, GraphTemplate graph) {
  const auto body = std::make_shared<const GraphTemplate>(std::move(graph));
  const auto op = make_hashed_op(name, hash_of(body->graph()));
  op->attributes = {size_attribute<Shape>("sizes")};
  op->has_checks = body->graph().has_checks();
  op->infer = [body](std::span<const Type> inputs, const Attributes& attributes) {
    return body->result_types(inputs, as_extents(attributes.front()));
  };
  op->define = [body](Builder& builder, std::span<const Value> inputs,
                      const Attributes& attributes) {
    return body->apply(builder, inputs, as_extents(attributes.front()));
  };
  return op;
}

}  // namespace weft::ir
