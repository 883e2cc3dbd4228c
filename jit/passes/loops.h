#pragma once

#include "jit/loop/target.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// Leaves in each loop only what has to be there. Afterwards every loop has steps, and none of its
// operands and results is empty or unused. See with_least_loop() for what moves out.
ir::Graph optimize_loops(ir::Graph graph, const Target& target);

// Pads the slices of each loop's sequences and stacks, so that every step's are aligned as the
// target needs. Loops within loops are left to the pipeline of the body.
ir::Graph align_loop_slices(ir::Graph graph, const Target& target);

}  // namespace weft::compiler
