#pragma once

#include "jit/fusion/aliasing.h"
#include "jit/plan/planned_program.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

// Gives every tensor its place: a run's binding if it is an input or a result, and otherwise a
// block of the arena. Launches that are the same code come to share one kernel. It takes the guards
// of `symbols`, so nothing may add one afterwards. The report is left empty.
PlannedProgram assign_addresses(const ScheduledProgram& program, const ir::Symbols& symbols);

}  // namespace weft::compiler
