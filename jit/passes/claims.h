#pragma once

#include "jit/passes/call_site.h"

namespace weft::compiler {

// Replaces each composite by its definition, unless the back end takes it whole. Those that stay
// have no empty operand or result. It fails if the back end cannot run a user's kernel.
ir::Graph expand_unclaimed(const ir::Graph& graph, const Claims& claims);

}  // namespace weft::compiler
