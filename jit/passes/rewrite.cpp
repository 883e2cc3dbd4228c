#include "jit/passes/rewrite.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::compiler {

bool is_live(const ir::Node& node, const std::vector<bool>& needed) {
  return ir::is_collective(node.primitive()) ||
         std::ranges::any_of(node.outputs, [&](ir::ValueId value) { return needed[value]; });
}

std::vector<bool> needed_values(const ir::Graph& graph) {
  std::vector<bool> needed(graph.value_count());
  for (const ir::ValueId output : graph.outputs()) needed[output] = true;
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    if (!is_live(node, needed)) continue;
    for (const ir::ValueId input : node.inputs) needed[input] = true;
  }
  return needed;
}

ir::Graph rewrite(const ir::Graph& graph, const NodeRewriter& rewrite_node) {
  const std::vector<bool> needed = needed_values(graph);
  ir::Builder builder;
  std::vector<ir::Value> renamed(graph.value_count());
  const auto rename = [&](const std::vector<ir::ValueId>& ids) {
    std::vector<ir::Value> values;
    values.reserve(ids.size());
    for (const ir::ValueId id : ids) values.push_back(renamed[id]);
    return values;
  };
  for (const ir::ValueId input : graph.inputs()) renamed[input] = builder.input(graph.type(input));
  for (const ir::Node& node : graph.nodes()) {
    if (!is_live(node, needed)) continue;
    builder.set_origin(node.origin);
    const std::vector<ir::Value> results = rewrite_node(builder, node, rename(node.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) renamed[node.outputs[i]] = results[i];
  }
  const std::vector<ir::Value> outputs = rename(graph.outputs());
  return std::move(builder).finish(outputs);
}

std::vector<ir::Value> copy_node(ir::Builder& builder, const ir::Node& node,
                                 std::span<const ir::Value> inputs) {
  return builder.apply(*node.op, inputs, node.attributes);
}

std::vector<int> count_uses(const ir::Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::ValueId operand : node.inputs) ++uses[operand];
  }
  return uses;
}

}  // namespace weft::compiler
