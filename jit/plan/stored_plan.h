// A planned program as bytes, which only the same build of Weft can read.
#pragma once

#include <string>
#include <string_view>

#include "jit/plan/planned_program.h"

namespace weft::compiler {

std::string store_plan(const PlannedProgram& program);
// Throws Error if the bytes are malformed.
PlannedProgram restore_plan(std::string_view bytes);

}  // namespace weft::compiler
