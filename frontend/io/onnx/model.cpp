#include "frontend/io/onnx/model.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::io::onnx {
namespace {

// Adds to `live` what the graph's outputs and the nodes that stay read.
void drop_dead_nodes(Graph& graph, NameSet& live) {
  for (const ValueInfo& output : graph.outputs) live.insert(output.name);
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    const auto is_live = [&](const std::string& name) { return live.contains(name); };
    if (std::ranges::none_of(node.outputs, is_live)) continue;
    for (Graph* body : subgraphs(node)) drop_dead_nodes(*body, live);
    live.insert(node.inputs.begin(), node.inputs.end());
    live.erase("");
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace

std::vector<Graph*> subgraphs(const Node& node) {
  std::vector<Graph*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

void for_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& visit) {
  for (const Node& node : nodes) {
    visit(node);
    for (const Graph* body : subgraphs(node)) for_each_node(body->nodes, visit);
  }
}

NameSet drop_dead_values(Graph& graph) {
  NameSet live;
  drop_dead_nodes(graph, live);
  std::erase_if(graph.initializers,
                [&](const TensorData& one) { return !live.contains(one.name); });
  return live;
}

}  // namespace weft::io::onnx
