// From fused ops to launches: a schedule for each nest, and a planned call for each site.
#pragma once

#include <vector>

#include "jit/fusion/fused_program.h"
#include "jit/passes/constant_operands.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

// One kernel, or two for a reduction that is split, whose scratch tensors are added to `bytes`. A
// `generic` kernel takes all its sizes as arguments.
std::vector<KernelWork> schedule_nest(loop::Nest nest, std::string_view origin,
                                      const Target& target, bool generic,
                                      std::vector<ir::Size>& bytes);

// Thrown for a call that the back end took at first, and refuses in its final form, as when every
// candidate gives a wrong result while it is tuned.
struct RefusedCall {
  CallSite site;
};

// Compiles the body of a loop.
using BodyCompiler =
    std::function<ScheduledProgram(const ir::Graph&, const ir::Signature&, const InvariantInputs&)>;

Launches schedule(std::vector<FusedOp> ops, const Aliases& aliases, const LaidOutGraph& laid_out,
                  const ir::Signature& signature, const Target& target, const Claims& claims,
                  const BodyCompiler& compile_body);

}  // namespace weft::compiler
