#pragma once

#include "jit/planning/launches.h"

namespace weft::compiler {

// Lets a call whose result is not needed at once, such as a weight gradient, run beside the
// launches that follow it. On a GPU that fills the multiprocessors which small kernels leave idle.
// Every collective runs so, until its result is needed.
void mark_side_launches(Launches& launches);

}  // namespace weft::compiler
