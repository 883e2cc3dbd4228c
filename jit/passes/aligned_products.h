#pragma once

#include "jit/passes/call_site.h"

namespace weft::compiler {

// Pads the operands of a large matmul with zeros, and slices its result, so that every row in
// memory starts at a multiple of Target::product_alignment. Products that share an operand share
// its padded copy. Only constant sizes are padded.
ir::Graph align_products(ir::Graph graph, const Target& target, const Claims& claims);

}  // namespace weft::compiler
