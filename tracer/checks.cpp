#include "tracer/checks.h"

#include <algorithm>
#include <utility>

#include "tracer/math.h"

namespace weft::ir {

namespace {

// The values by which an updated tensor is written slice after slice, and in no other way. These
// are gated one slice at a time, so that the cost stays that of the slices.
std::vector<bool> find_slice_writes(const Graph& graph, std::span<const Update> updates) {
  std::vector<bool> found(graph.value_count());
  for (const Update& update : updates) {
    std::vector<ValueId> chain;
    ValueId value = graph.outputs()[update.output];
    for (; graph.producer(value) != nullptr && graph.producer(value)->is(Primitive::UpdateSlice);
         value = graph.producer(value)->inputs[0]) {
      chain.push_back(value);
    }
    if (value != graph.inputs()[update.input]) continue;
    for (const ValueId link : chain) found[link] = true;
  }
  return found;
}

// What the slice of an UpdateSlice with these operands holds before it is written.
Value slice_before(const Node& node, std::span<const Value> operands) {
  const auto dim = node.attribute<std::int64_t>("dim");
  return operands[0].builder().apply(
      Primitive::Slice, {operands[0], operands[2]},
      {dim, operands[1].shape()[dim], node.attribute<std::int64_t>("step")});
}

}  // namespace

CheckedGraph lower_checks(Graph graph, std::span<const Update> updates) {
  const auto is_check = [](const Node& node) { return node.is(Primitive::Check); };
  if (std::ranges::none_of(graph.nodes(), is_check)) return {std::move(graph), {}};

  Builder builder;
  std::vector<std::string> messages;
  std::vector<Value> values(graph.value_count());
  // For each value, whether every check before its node has passed; null before the first check.
  std::vector<Value> gates(graph.value_count());
  const std::vector<bool> writes_slice = find_slice_writes(graph, updates);
  Value status;
  Value passed;

  for (const ValueId input : graph.inputs()) values[input] = builder.input(graph.type(input));
  for (const Node& node : graph.nodes()) {
    builder.set_origin(node.origin);
    std::vector<Value> operands;
    for (const ValueId input : node.inputs) operands.push_back(values[input]);
    if (is_check(node)) {
      messages.push_back(node.attribute<std::string>("message"));
      const Value ok = all(operands[0], dim_range(0, operands[0].type().rank()));
      const Value code = where(ok, constant(builder, 0, {DType::Int32, {}}), messages.size());
      status = status ? where(passed, code, status) : code;
      passed = passed ? passed & ok : ok;
      continue;
    }
    const bool gated_here = passed && writes_slice[node.outputs[0]];
    if (gated_here) operands[1] = where(passed, operands[1], slice_before(node, operands));
    const std::vector<Value> results = builder.apply(*node.op, operands, node.attributes);
    for (std::size_t i = 0; i < results.size(); ++i) {
      values[node.outputs[i]] = results[i];
      if (!gated_here) gates[node.outputs[i]] = passed;
    }
  }

  std::vector<Value> outputs;
  for (const ValueId output : graph.outputs()) outputs.push_back(values[output]);
  for (const Update& update : updates) {
    const ValueId updated = graph.outputs()[update.output];
    if (!gates[updated]) continue;
    builder.set_origin(graph.producer(updated)->origin);
    outputs[update.output] =
        where(gates[updated], values[updated], values[graph.inputs()[update.input]]);
  }
  outputs.push_back(status);
  return {std::move(builder).finish(outputs), std::move(messages)};
}

}  // namespace weft::ir
