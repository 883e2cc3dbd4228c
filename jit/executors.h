// The two implementations of ir::Executor. Both live as long as the process.
#pragma once

#include <cstdint>

#include "jit/reference/interpreter.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

// Fuses graphs and compiles them for their device. In a build without the CPU back end it hands
// the CPU's graphs to the interpreter.
ir::Executor& compiling_executor();

// How many kernels have been compiled for `device` so far.
std::int64_t kernels_compiled(Device device);

}  // namespace weft::compiler
