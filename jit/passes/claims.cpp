#include "jit/passes/claims.h"

#include <algorithm>

#include "jit/passes/rewrite.h"
#include "runtime/base/check.h"
#include "tracer/ir/expand.h"

namespace weft::compiler {
namespace {

using ir::Value;

// A user's kernel has no definition to fall back on. Loops are searched too, since a kernel may be
// moved out of one before the body's own pipeline sees it.
void check_user_kernels(const ir::Graph& graph, const Claims& claims) {
  if (!graph.has(ir::Primitive::Custom) && !graph.has(ir::Primitive::Loop)) return;
  const std::vector<bool> needed = needed_values(graph);
  for (const ir::Node& node : graph.nodes()) {
    if (!is_live(node, needed)) continue;
    if (node.is(ir::Primitive::Loop)) check_user_kernels(*node.body(), claims);
    if (node.is(ir::Primitive::Custom) && !claims.takes(graph, node))
      fail("{}: this kernel was written for another device", node.attribute<std::string>("name"));
  }
}

bool stays_whole(const ir::Graph& graph, const ir::Node& node, const Claims& claims) {
  const auto is_empty = [&](ir::ValueId value) { return graph.type(value).shape.has_zero(); };
  return node.op->primitive ||
         (std::ranges::none_of(node.inputs, is_empty) &&
          std::ranges::none_of(node.outputs, is_empty) && claims.takes(graph, node));
}

std::vector<Value> copy_or_expand(const ir::Graph& graph, const Claims& claims,
                                  ir::Builder& builder, const ir::Node& node,
                                  std::span<const Value> inputs) {
  if (stays_whole(graph, node, claims)) return copy_node(builder, node, inputs);
  const ir::Graph body = ir::expand_composites(ir::definition_of(graph, node), ir::is_claimable);
  return ir::replay(body, inputs, [&](const ir::Node& inner, std::span<const Value> operands) {
    return copy_or_expand(body, claims, builder, inner, operands);
  });
}

}  // namespace

ir::Graph expand_unclaimed(const ir::Graph& graph, const Claims& claims) {
  check_user_kernels(graph, claims);
  if (!graph.has_composites()) return graph;
  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
                   return copy_or_expand(graph, claims, builder, node, inputs);
                 });
}

}  // namespace weft::compiler
