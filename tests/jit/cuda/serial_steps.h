#pragma once

#include <cstdint>
#include <span>

#include "jit/plan/plan.h"

namespace weft::test {

// How many iterations of its innermost loops the first thread of a kernel's first block runs, one
// after another, if every condition holds. Throws Error for a loop whose bounds depend on data.
std::int64_t serial_steps(const loop::Kernel& kernel, std::span<const compiler::Operand> arguments);

}  // namespace weft::test
