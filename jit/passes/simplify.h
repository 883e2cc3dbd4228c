#pragma once

#include "tracer/ir/graph.h"

namespace weft::compiler {

// Drops dead code, merges common subexpressions, and folds what does nothing. Never changes a NaN,
// a signed zero or a rounding. Afterwards an empty value is an input or a constant that no node
// reads, and every reduction has at least two elements to reduce.
ir::Graph simplify(const ir::Graph& graph);

}  // namespace weft::compiler
