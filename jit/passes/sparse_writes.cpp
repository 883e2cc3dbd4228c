#include "jit/passes/sparse_writes.h"

#include <algorithm>
#include <vector>

#include "jit/passes/rewrite.h"
#include "jit/passes/view_layouts.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

// With this step most vectors hold no element of the slice.
constexpr std::int64_t kMinSparseStep = 32;
// For fewer, the scatter's launch costs more than the divisions.
constexpr std::int64_t kMinSparseElements = 16'384;

bool is_sparse_write(const ir::Graph& graph, const ir::Node& node) {
  return node.is(ir::Primitive::UpdateSlice) &&
         node.attribute<std::int64_t>("step") >= kMinSparseStep &&
         likely_at_most(kMinSparseElements, graph.type(node.outputs[0]).shape.numel());
}

}  // namespace

ir::Graph scatter_sparse_writes(const ir::Graph& graph) {
  const auto is_sparse = [&](const ir::Node& node) { return is_sparse_write(graph, node); };
  if (std::ranges::none_of(graph.nodes(), is_sparse)) return graph;
  return rewrite(
      graph,
      [&](ir::Builder& builder, const ir::Node& node,
          std::span<const ir::Value> inputs) -> std::vector<ir::Value> {
        if (!is_sparse(node)) return copy_node(builder, node, inputs);
        const auto dim = node.attribute<std::int64_t>("dim");
        const auto step = node.attribute<std::int64_t>("step");
        const ir::Size length = inputs[1].shape()[dim];
        const ir::Value start = minimum(maximum(inputs[2], 0), last_start(graph, node, length));
        const ir::Value index = ir::ops::positions(builder, length) * step + start;
        return {ir::ops::put(inputs[0], dim, index, inputs[1], ir::ops::Write::Distinct)};
      });
}

}  // namespace weft::compiler
