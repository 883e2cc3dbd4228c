#pragma once

#include "jit/fusion/fused_program.h"

namespace weft::compiler {

// Reorders independent ops so that nothing holds an input's update back from the call whose result
// it reads. An optimizer's step can then become the epilogue of its weight gradient.
void order_for_updates(FusedProgram& fused, const ir::Graph& graph);

}  // namespace weft::compiler
