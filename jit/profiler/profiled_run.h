#pragma once

#include <span>

#include "jit/plan/backend.h"
#include "jit/profiler/session.h"
#include "tracer/ir/executor.h"

namespace weft::profiler::detail {

// Runs a program one step at a time, and tells the active sessions of each.
void run_profiled(compiler::Runner& runner, std::span<const compiler::Binding> bindings,
                  const compiler::Sizing& sizing, const ir::ProgramReport& report, Device device);

}  // namespace weft::profiler::detail
