// Joins a call with the element-wise kernel that makes one of its operands, if its kind runs block
// kernels.
//
// The call runs the kernel on each block just before it first reads that, and fetches the kernel's
// own operands while it multiplies the block before. A kernel that only waited for memory, such as
// a batch norm's last pass, is then hidden behind arithmetic.
#pragma once

#include "jit/fusion/fused_program.h"
#include "jit/loop/target.h"

namespace weft::compiler {

// It comes after write_in_place(), which takes the parts of an op to run one after another.
void attach_prologues(FusedProgram& fused, const Target& target, const Claims& claims);

}  // namespace weft::compiler
