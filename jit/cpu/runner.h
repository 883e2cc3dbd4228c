#pragma once

#include <memory>
#include <span>

#include "jit/cpu/emitter.h"
#include "jit/plan/backend.h"

namespace weft::cpu {

// `functions` is the machine code of plan.kernels.
std::unique_ptr<compiler::Runner> make_runner(const compiler::Plan& plan,
                                              std::span<const Code> functions);

}  // namespace weft::cpu
