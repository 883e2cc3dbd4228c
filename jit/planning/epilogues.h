// Joins a call with the element-wise kernel that first reads its result, if its kind absorbs that.
//
// A generated product on the CPU runs the kernel on each block as it finishes it, while the block
// is in the core's cache. So a bias, an inference-mode batch norm, a residual and an activation
// cost no pass over memory, and round exactly as they would apart. cuBLASLt adds a bias.
#pragma once

#include "jit/fusion/fused_program.h"

namespace weft::compiler {

void attach_epilogues(FusedProgram& fused, const LaidOutGraph& laid_out,
                      const ir::Signature& signature, const Claims& claims);

}  // namespace weft::compiler
