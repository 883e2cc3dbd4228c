// The layouts in which a view needs no copy.
#pragma once

#include <optional>

#include "runtime/types/layout.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// For a Reshape or Permute whose operand lies in `layout`: the layout, if any, in which its result
// is the same bytes.
std::optional<Layout> result_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                            const Layout& layout);

// The same, from the result to the operand.
std::optional<Layout> operand_layout_of_view(const ir::Graph& graph, const ir::Node& view,
                                             const Layout& layout);

}  // namespace weft::compiler
