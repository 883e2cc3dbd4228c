#pragma once

#include "jit/fusion/fused_program.h"

namespace weft::compiler {

// Moves the kernels that only make constant operands, such as a cast or a scaling of weights, into
// the preparation of each call that reads them. Those need not run while their result is kept.
void hoist_preparations(FusedProgram& fused, const ir::Graph& graph);

}  // namespace weft::compiler
