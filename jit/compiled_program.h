#pragma once

#include <memory>

#include "jit/plan/backend.h"
#include "jit/plan/planned_program.h"

namespace weft::compiler {

// Compiles the plan's kernels. Null, with nothing compiled, if the plan does not serve these values
// of its symbols.
std::shared_ptr<ir::Program> load_program(PlannedProgram planned,
                                          std::span<const std::int64_t> symbols, Device device,
                                          Backend& backend);

}  // namespace weft::compiler
