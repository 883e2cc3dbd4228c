#pragma once

#include "tracer/ir/executor.h"

namespace weft::compiler {

// Runs one primitive at a time in plain loops on the host, copying a GPU's tensors there and back:
// the oracle for the compiler's tests, and a debugging aid.
ir::Executor& interpreting_executor();

}  // namespace weft::compiler
