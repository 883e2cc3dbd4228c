#pragma once

#include "jit/loop/target.h"
#include "jit/passes/call_site.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// Gives the backward pass its own copy of a costly element-wise value, such as an activation's
// exponential, where it then needs less memory. Fusion would store such a value, since it has users
// in both passes, and so hold it for the whole step. The copy has the same bits.
//
// A large step also makes the cheap operands of its backward calls again, such as a batch norm's
// activation from the input that its own gradient keeps anyway.
//
// No simplification may follow, since that would merge the two again.
ir::Graph recompute_for_backward(ir::Graph graph, const Target& target, const Claims& claims);

}  // namespace weft::compiler
