// Joins a call with a kernel that reads its result, if its kind runs block kernels.
//
// A generated product on the CPU runs the kernel on each block as it finishes it, while the block
// is in the core's cache, and fetches the kernel's other tensors while it multiplies. So a bias, a
// residual, an activation, a batch norm's sums or a parameter's update cost no pass over memory.
// Each element rounds exactly as it would apart.
#pragma once

#include "jit/fusion/fused_program.h"
#include "jit/loop/target.h"

namespace weft::compiler {

void attach_epilogues(FusedProgram& fused, const ir::Graph& graph, const Target& target,
                      const Claims& claims);

}  // namespace weft::compiler
