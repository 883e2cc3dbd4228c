#pragma once

#include "jit/passes/call_site.h"

namespace weft::compiler {

// Leaves only the convolutions and matmuls that the back end takes. A half type goes through
// float32 if that helps; anything else becomes its definition, products and sums, which fuse into
// one loop nest. So do the few thin matmuls that loops compute more accurately, or with less
// traffic.
ir::Graph expand_unclaimed_products(const ir::Graph& graph, const Claims& claims);

}  // namespace weft::compiler
