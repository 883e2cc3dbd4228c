#pragma once

#include "tracer/ir/graph.h"

namespace weft::compiler {

// A composite keeps a product of half types in float32 by widening its operands. This gives such
// products back the speed of the half type, and changes no rounding:
//
// - One whose result is only rounded to that type again becomes a product in it.
// - Any other gets its conversions right in front of it, behind any views, where a library
//   that gives float32 results of half operands can take them over.
ir::Graph narrow_half_products(const ir::Graph& graph);

}  // namespace weft::compiler
