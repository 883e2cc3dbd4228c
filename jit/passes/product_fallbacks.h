#pragma once

#include "jit/plan/backend.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

// Leaves only the calls that the back end's libraries take. A half type goes through float32 if
// that helps; anything else becomes products and sums, which fuse into one loop nest. So do the
// few thin matmuls that loops compute more accurately, or with less traffic.
ir::Graph lower_unsupported_calls(const ir::Graph& graph, const ir::Signature& signature,
                                  Backend& backend);

}  // namespace weft::compiler
