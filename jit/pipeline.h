// The compiler's passes, in order: from a graph to a Plan.
#pragma once

#include <functional>

#include "jit/plan/backend.h"
#include "jit/plan/planned_program.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

struct FusedProgram;
// Gets the graph as the passes left it, and its kernels.
using FusionViewer = std::function<void(const ir::Graph&, const FusedProgram&)>;

// Asks `backend` for its target and for calls, but compiles no kernel. If the graph has symbols,
// the plan serves the values of them that pass their guards, old and new.
PlannedProgram plan_program(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend, const FusionViewer& view_fusion = {});

// For a program with no symbols.
ir::ProgramReport report_of(const PlannedProgram& program, Backend& backend);

}  // namespace weft::compiler
