#include "jit/passes/view_layouts.h"

#include <algorithm>
#include <utility>

namespace weft::compiler {
namespace {

using ir::Extents;
using ir::Size;

// The dimensions of `dims` whose size is not 1.
std::vector<std::int64_t> without_units(const Dims& dims, const Extents& shape) {
  std::vector<std::int64_t> kept = dims.to_vector();
  std::erase_if(kept, [&](std::int64_t dim) { return shape[dim].is(1); });
  return kept;
}

// It is free when each run lies together, and in order, in memory.
std::optional<Layout> reshaped(const Extents& from, const Layout& layout, const Extents& to) {
  if (same_bytes(from, layout, Layout::row_major(from.size()))) return Layout::row_major(to.size());
  const auto physical = without_units(layout.order, from);
  std::vector<std::vector<std::int64_t>> replacement(from.size());
  for (Run& run : runs_of(from, to)) {
    if (std::ranges::search(physical, run.sources).empty()) return std::nullopt;
    replacement[run.sources.front()] = std::move(run.targets);
  }

  Layout result;
  for (std::size_t dim = 0; dim < to.size(); ++dim) {
    if (to[dim].is(1)) result.order.push_back(static_cast<std::int64_t>(dim));
  }
  for (const std::int64_t source : physical) {
    for (const std::int64_t dim : replacement[source]) result.order.push_back(dim);
  }
  return result;
}

}  // namespace

std::vector<Run> runs_of(const Extents& from, const Extents& to) {
  const auto sources = without_units(Layout::row_major(from.size()).order, from);
  const auto targets = without_units(Layout::row_major(to.size()).order, to);
  std::vector<Run> runs;
  Run run;
  Size source_size = 1;
  std::size_t first = 0;  // Of the targets that are in no run yet.
  for (const std::int64_t source : sources) {
    run.sources.push_back(source);
    source_size *= from[source];
    Size target_size = 1;
    for (std::size_t t = first; t < targets.size(); ++t) {
      target_size *= to[targets[t]];
      if (!same(source_size, target_size)) continue;
      while (first <= t) run.targets.push_back(targets[first++]);
      runs.push_back(std::exchange(run, {}));
      source_size = 1;
      break;
    }
  }
  while (first < targets.size()) run.targets.push_back(targets[first++]);
  // The whole sizes are equal, whatever their expressions, so what is left can be cut from its end.
  std::vector<Run> last;
  while (std::min(run.sources.size(), run.targets.size()) > 1 &&
         same(from[run.sources.back()], to[run.targets.back()])) {
    last.push_back({{run.sources.back()}, {run.targets.back()}});
    run.sources.pop_back();
    run.targets.pop_back();
  }
  if (!run.sources.empty() || !run.targets.empty()) runs.push_back(std::move(run));
  runs.insert(runs.end(), last.rbegin(), last.rend());
  return runs;
}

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

bool same_bytes(const Extents& shape, const Layout& a, const Layout& b) {
  return a == b || shape.has_zero() ||
         without_units(a.order, shape) == without_units(b.order, shape);
}

std::optional<Extents> reshaped_strides(const Extents& from, const Extents& strides,
                                        const Extents& to) {
  Extents result = to;
  std::ranges::fill(result, 1);
  for (const auto& [sources, targets] : runs_of(from, to)) {
    if (sources.empty()) return std::nullopt;
    for (std::size_t i = 1; i < sources.size(); ++i) {
      if (!same(strides[sources[i - 1]], strides[sources[i]] * from[sources[i]]))
        return std::nullopt;
    }
    Size stride = strides[sources.back()];
    for (std::size_t i = targets.size(); i-- > 0;) {
      result[targets[i]] = stride;
      stride *= to[targets[i]];
    }
  }
  return result;
}

Size last_start(const ir::Graph& graph, const ir::Node& node, Size length) {
  const Size extent = graph.type(node.inputs[0]).shape[node.attribute<std::int64_t>("dim")];
  return extent - (length - 1) * node.attribute<std::int64_t>("step") - 1;
}

std::optional<Size> constant_start(const ir::Graph& graph, ir::ValueId start) {
  const ir::Node* source = graph.producer(start);
  if (source == nullptr || !source->is(ir::Primitive::Constant)) return std::nullopt;
  if (const auto size = ir::constant_size(*source)) return size;
  return std::get<std::int64_t>(round_to(DType::Int64, source->attribute<Number>("value")));
}

}  // namespace weft::compiler
