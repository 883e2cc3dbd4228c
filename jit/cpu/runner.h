#pragma once

#include <memory>
#include <vector>

#include "jit/cpu/emitter.h"
#include "jit/plan/backend.h"

namespace weft::cpu {

// `functions` is the machine code of plan.kernels.
std::unique_ptr<compiler::Runner> make_runner(compiler::Plan plan, std::vector<Code> functions);

}  // namespace weft::cpu
