#pragma once

#include "jit/loop/target.h"
#include "jit/passes/call_site.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// A generated scan or scatter gives each line to one thread. Where a back end claims
// "running_totals" (kernels/gpu_kinds.h), a long scan becomes that call. A long scatter sorts its
// index, takes the running totals of each destination's updates, and writes the last of those. The
// results still depend on no timing.
ir::Graph parallelize_ordered(const ir::Graph& graph, const Target& target, const Claims& claims);

}  // namespace weft::compiler
