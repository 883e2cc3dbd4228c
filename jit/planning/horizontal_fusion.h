#pragma once

#include "jit/fusion/ordering.h"
#include "jit/planning/calls.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

// Turns the ops, which it takes out of `fused`, into launches. Independent kernels that differ only
// in their sizes, such as those that clip or update each parameter, become one launch.
Launches make_launches(const ir::Graph& graph, FusedProgram& fused, const ir::Signature& signature,
                       const Target& target, const CallPlanner& calls);

}  // namespace weft::compiler
