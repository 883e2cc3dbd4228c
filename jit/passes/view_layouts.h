// The layouts in which a view needs no copy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/types/layout.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// A reshape maps runs of dimensions onto runs with the same product. Sizes of 1 are in none.
struct Run {
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> targets;
};
// Where sizes vary, a run ends only where the products agree for all of them.
std::vector<Run> runs_of(const ir::Extents& from, const ir::Extents& to);

// For a Reshape or Permute whose operand lies in `layout`: the layout, if any, in which its result
// is the same bytes.
std::optional<Layout> result_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                            const Layout& layout);

// The same, from the result to the operand.
std::optional<Layout> operand_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                             const Layout& layout);

// Whether both layouts put each element of `shape` in the same place, for all sizes.
bool same_bytes(const ir::Extents& shape, const Layout& a, const Layout& b);

// The strides at which a reshape's result lies in its operand's memory, if it has any.
std::optional<ir::Extents> reshaped_strides(const ir::Extents& from, const ir::Extents& strides,
                                            const ir::Extents& to);

// The last position at which a Slice's or an UpdateSlice's slice of `length` can start.
ir::Size last_start(const ir::Graph& graph, const ir::Node& node, ir::Size length);
// The start of a Slice or an UpdateSlice, before it is clamped, if it is a constant.
std::optional<ir::Size> constant_start(const ir::Graph& graph, ir::ValueId start);

}  // namespace weft::compiler
