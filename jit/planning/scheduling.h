// From fused ops to launches: a schedule for each nest, and a planned call for each site.
#pragma once

#include <vector>

#include "jit/fusion/fused_program.h"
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

Launches schedule(std::vector<FusedOp> ops, const Aliases& aliases, const ir::Graph& graph,
                  const ir::Signature& signature, const Target& target, const Claims& claims);

}  // namespace weft::compiler
