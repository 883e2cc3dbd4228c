// The compiler's passes, in order: from a graph of primitives to a Plan.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "jit/plan/backend.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

struct PlannedOutput {
  Layout layout;
  std::size_t bytes = 0;
  bool is_update = false;
};

struct PlannedProgram {
  // Its externals are the inputs, then the outputs that are not updates.
  Plan plan;
  std::vector<PlannedOutput> outputs;
  ir::ProgramReport report;
};

struct FusedProgram;
// Gets the graph as the passes left it, and its kernels.
using FusionViewer = std::function<void(const ir::Graph&, const FusedProgram&)>;

// Asks `backend` for its target and for library calls, but compiles no kernel.
PlannedProgram plan_program(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend, const FusionViewer& view_fusion = {});

}  // namespace weft::compiler
