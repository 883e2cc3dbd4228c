#pragma once

#include "jit/passes/call_site.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// Gives the backward pass its own copy of a costly element-wise value, such as an activation's
// exponential, where it then needs less memory. Fusion would store such a value, since it has users
// in both passes, and so hold it for the whole step. The copy has the same bits.
//
// No simplification may follow, since that would merge the two again.
ir::Graph recompute_for_backward(ir::Graph graph, const Claims& claims);

}  // namespace weft::compiler
