// A Drawing in Graphviz's language.
#include <set>
#include <string_view>

#include "runtime/base/wording.h"
#include "tools/drawing.h"

namespace weft::tools {
namespace {

std::string_view colour_of(const Drawing::Group& group) {
  return group.kind == "elementwise" ? "#dcecfb"
         : group.kind == "reduction" ? "#dff3dc"
                                     : "#fde9cf";
}

std::string label_of(const Drawing::Node& node) {
  if (!node.op.starts_with(ir::kPrimitivePrefix)) {
    return dot_string(format_text("{} {}\n{}", node.op, node.origin, node.type));
  }
  const std::string op = node.op.substr(std::string_view(ir::kPrimitivePrefix).size());
  const bool is_own = node.origin == op || node.origin == node.op;
  return dot_string(is_own ? format_text("{}\n{}", op, node.type)
                           : format_text("{} ({})\n{}", op, node.origin, node.type));
}

std::string collapsed_label(const Drawing& drawing, const Drawing::Group& group,
                            std::string title) {
  std::set<std::string_view> seen;
  for (const std::size_t node : group.nodes) {
    const std::string& origin = drawing.nodes[node].origin;
    if (seen.insert(origin).second) title += "\n" + origin;
  }
  return dot_string(title);
}

}  // namespace

std::string to_dot(const Drawing& drawing, bool collapse) {
  std::string text =
      "digraph program {\n"
      "  graph [fontname=Helvetica, fontsize=11, labeljust=l, ranksep=0.3];\n"
      "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\", "
      "fillcolor=white];\n"
      "  edge [arrowsize=0.6];\n";
  std::vector<std::string> names(drawing.nodes.size());
  for (std::size_t i = 0; i < drawing.groups.size(); ++i) {
    const Drawing::Group& group = drawing.groups[i];
    const std::string title = format_text("{}: {}", i + 1, group.kind);
    if (collapse) {
      text += format_text("  group{} [label={}, fillcolor=\"{}\"];\n", i,
                          collapsed_label(drawing, group, title), colour_of(group));
      for (const std::size_t node : group.nodes) names[node] = format_text("group{}", i);
      continue;
    }
    text += format_text("  subgraph cluster{} {{\n    graph [label={}, bgcolor=\"{}\"];\n", i,
                        dot_string(title), colour_of(group));
    for (const std::size_t node : group.nodes) {
      names[node] = format_text("node{}", node);
      text += format_text("    {} [label={}];\n", names[node], label_of(drawing.nodes[node]));
    }
    text += "  }\n";
  }
  for (std::size_t node = 0; node < names.size(); ++node) {
    if (!names[node].empty()) continue;
    names[node] = format_text("node{}", node);
    text += format_text("  {} [label={}, shape=plain, style=\"\"];\n", names[node],
                        label_of(drawing.nodes[node]));
  }
  std::set<std::string> edges;
  for (std::size_t node = 0; node < names.size(); ++node) {
    for (const std::size_t operand : drawing.nodes[node].operands) {
      const std::string edge = format_text("  {} -> {};\n", names[operand], names[node]);
      if (names[operand] != names[node] && edges.insert(edge).second) text += edge;
    }
  }
  return text + "}\n";
}

}  // namespace weft::tools
