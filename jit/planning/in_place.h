// Lets a kernel write a result over an operand that nothing needs afterwards, when each point reads
// only the element that it writes. A CPU fetches a line before it writes to it, so a result in
// fresh memory costs as much as one more operand: on Zen 4, a loop that doubles a large array moves
// 62 GB/s in place, and 29 GB/s into another.
#pragma once

#include "jit/fusion/fused_program.h"

namespace weft::compiler {

void write_in_place(FusedProgram& fused, const ir::Graph& graph);

}  // namespace weft::compiler
