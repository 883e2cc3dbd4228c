// The two implementations of ir::Executor. Both live as long as the process.
#pragma once

#include <cstdint>

#include "tracer/ir/executor.h"

namespace weft::compiler {

// Fuses graphs and compiles them for their device. In a build without the CPU back end it hands
// the CPU's graphs to the interpreter.
ir::Executor& compiling_executor();

// Runs one primitive at a time in plain loops on the host, copying a GPU's tensors there and back:
// the oracle for the compiler's tests, and a debugging aid.
ir::Executor& interpreting_executor();

// How many kernels have been compiled for `device` so far.
std::int64_t kernels_compiled(Device device);

}  // namespace weft::compiler
