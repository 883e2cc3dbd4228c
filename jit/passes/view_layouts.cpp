#include "jit/passes/view_layouts.h"

#include <algorithm>

namespace weft::compiler {
namespace {

// The dimensions of `dims` whose size is not 1.
std::vector<std::int64_t> without_units(const Dims& dims, const Shape& shape) {
  std::vector<std::int64_t> kept = dims.to_vector();
  std::erase_if(kept, [&](std::int64_t dim) { return shape[dim] == 1; });
  return kept;
}

// A reshape maps runs of dimensions onto runs with the same product. It is free when each run
// lies together, and in order, in memory.
std::optional<Layout> reshaped(const Shape& from, const Layout& layout, const Shape& to) {
  const auto physical = without_units(layout.order, from);
  const auto sources = without_units(Layout::row_major(from.size()).order, from);
  const auto targets = without_units(Layout::row_major(to.size()).order, to);
  if (physical == sources) return Layout::row_major(to.size());

  std::vector<std::vector<std::int64_t>> replacement(from.size());
  for (std::size_t s = 0, t = 0; s < sources.size();) {
    const std::int64_t first = sources[s];
    auto place = std::ranges::find(physical, first);
    std::int64_t source_size = from[sources[s++]];
    for (std::int64_t target_size = 1; target_size != source_size;) {
      if (target_size < source_size) {
        replacement[first].push_back(targets[t]);
        target_size *= to[targets[t++]];
      } else {
        if (++place == physical.end() || *place != sources[s]) return std::nullopt;
        source_size *= from[sources[s++]];
      }
    }
  }

  Layout result;
  for (std::size_t dim = 0; dim < to.size(); ++dim) {
    if (to[dim] == 1) result.order.push_back(static_cast<std::int64_t>(dim));
  }
  for (const std::int64_t source : physical) {
    for (const std::int64_t dim : replacement[source]) result.order.push_back(dim);
  }
  return result;
}

}  // namespace

std::optional<Layout> result_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                            const Layout& layout) {
  if (view.is(ir::Primitive::Reshape)) {
    return reshaped(graph.type(view.inputs[0]).shape, layout, graph.type(view.outputs[0]).shape);
  }
  const auto& dims = view.attribute<Dims>("dims");
  Layout result = layout;
  for (std::int64_t& dim : result.order) dim = std::ranges::find(dims, dim) - dims.begin();
  return result;
}

std::optional<Layout> operand_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                             const Layout& layout) {
  if (view.is(ir::Primitive::Reshape)) {
    return reshaped(graph.type(view.outputs[0]).shape, layout, graph.type(view.inputs[0]).shape);
  }
  const auto& dims = view.attribute<Dims>("dims");
  Layout result = layout;
  for (std::int64_t& dim : result.order) dim = dims[dim];
  return result;
}

}  // namespace weft::compiler
