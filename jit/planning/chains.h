// Joins calls into chains, in which each one's result is only the next one's operand.
//
// Each thread takes a band of the last result through the whole chain, so the tensors in between
// never leave its cache, and the threads meet only at the end. An inverted residual block is such a
// chain, and so is a transformer's pair of linear layers.
#pragma once

#include "jit/fusion/fused_program.h"
#include "jit/loop/target.h"

namespace weft::compiler {

void form_chains(FusedProgram& fused, const ir::Graph& graph, const Target& target,
                 const Claims& claims);

}  // namespace weft::compiler
