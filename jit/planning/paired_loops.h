#pragma once

#include "jit/fusion/fused_program.h"
#include "jit/loop/target.h"

namespace weft::compiler {

// Makes neighbours of two independent loops of equal length, such as the directions of a recurrent
// layer, if a step of each fits in a core's cache. Each then runs on threads of its own, and reads
// its weights once a step, where parts of one loop would each read them.
void pair_loops(FusedProgram& fused, const Target& target);

}  // namespace weft::compiler
