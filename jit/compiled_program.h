#pragma once

#include <memory>

#include "jit/pipeline.h"

namespace weft::compiler {

// Has `backend` compile the plan's kernels, and wraps the result for the tracer.
std::shared_ptr<ir::Program> load_program(PlannedProgram planned, Device device, Backend& backend);

}  // namespace weft::compiler
