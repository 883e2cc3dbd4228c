// The skeleton of a pass: copy a graph node by node, replacing some.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tracer/ir/builder.h"

namespace weft::compiler {

// Gives the new values for a node's outputs, from the new values of its inputs.
using NodeRewriter = std::function<std::vector<ir::Value>(ir::Builder&, const ir::Node&,
                                                          std::span<const ir::Value>)>;

// Nodes that no output needs are dropped, unless they are collectives. New nodes inherit the origin
// of the one they replace.
ir::Graph rewrite(const ir::Graph& graph, const NodeRewriter& rewrite_node);

// By value: whether an output follows from it, or a collective does.
std::vector<bool> needed_values(const ir::Graph& graph);

// Whether the node has a result that is `needed`, or is a collective.
bool is_live(const ir::Node& node, const std::vector<bool>& needed);

// By value: how many operands of nodes it is.
std::vector<int> count_uses(const ir::Graph& graph);

// Whether the node's result has each element of its operand once.
inline bool only_reorders(const ir::Node& node) {
  return node.is(ir::Primitive::Reshape) || node.is(ir::Primitive::Permute);
}

// The NodeRewriter that changes nothing.
std::vector<ir::Value> copy_node(ir::Builder& builder, const ir::Node& node,
                                 std::span<const ir::Value> inputs);

}  // namespace weft::compiler
