#include "tracer/ir/builder.h"

#include <algorithm>
#include <memory>

#include "runtime/base/check.h"
#include "tracer/ir/graph_check.h"
#include "tracer/ir/result_types.h"

namespace weft::ir {
namespace {

// In a braced list, a bare 0 or 0.5 becomes a std::int64_t or a double even where a Number is
// meant.
void wrap_numbers(const Op& op, Attributes& attributes) {
  static const std::size_t kNumberKind = Attribute(Number()).index();
  for (std::size_t i = 0; i < std::min(attributes.size(), op.attributes.size()); ++i) {
    if (op.attributes[i].kind != kNumberKind) continue;
    if (const auto* integer = std::get_if<std::int64_t>(&attributes[i])) {
      attributes[i] = Number(*integer);
    } else if (const auto* real = std::get_if<double>(&attributes[i])) {
      attributes[i] = Number(*real);
    }
  }
}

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
  std::vector<ValueId> ids = ids_in(*this, inputs);
  std::vector<Type> types;
  types.reserve(ids.size());
  for (const ValueId id : ids) types.push_back(graph_.type(id));
  wrap_numbers(op, attributes);

  // A shape rule is about as quick as a look-up, and its answers would fill most of the cache.
  const auto inferred =
      op.primitive ? std::make_shared<const InferredCall>(infer_afresh(op, types, attributes))
                   : infer_call(op, types, attributes);
  if (inferred->has_checks) graph_.note_checks();
  const Node& node = graph_.add_node(op, std::move(ids), std::move(attributes), inferred->results,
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
