#include "tracer/checks.h"

#include <algorithm>
#include <utility>

#include "tracer/math.h"

namespace weft::ir {

CheckedGraph lower_checks(Graph graph, std::span<const Update> updates) {
  const auto is_check = [](const Node& node) { return node.is(Primitive::Check); };
  if (std::ranges::none_of(graph.nodes(), is_check)) return {std::move(graph), {}};

  Builder builder;
  std::vector<std::string> messages;
  std::vector<Value> values(graph.value_count());
  // For each value, whether every check before its node has passed; null before the first check.
  std::vector<Value> gates(graph.value_count());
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
    const std::vector<Value> results = builder.apply(*node.op, operands, node.attributes);
    for (std::size_t i = 0; i < results.size(); ++i) {
      values[node.outputs[i]] = results[i];
      gates[node.outputs[i]] = passed;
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
