// The end of fusion: each group becomes a nest, and they are put in an order that they can run in.
#pragma once

#include <optional>
#include <set>

#include "jit/fusion/fused_program.h"
#include "jit/fusion/groups.h"

namespace weft::compiler {

// What earlier attempts at fusion have learnt about updates that could not be written in place.
struct FusionConstraints {
  std::set<ir::ValueId> stored;     // Values that become stages.
  std::set<ir::ValueId> unfused;    // Updates that are only a copy, in a kernel of their own.
  std::set<ir::ValueId> rewritten;  // Inputs that are written whole.
};

// Every update is written in place, after the last read of the old value. Where no order allows
// that, as in a swap, this adds to `constraints` and returns nothing. Under those, the new value
// is stored apart and copied in afterwards.
std::optional<FusedProgram> order_groups(const LaidOutGraph& laid_out, const Aliases& aliases,
                                         const Stages& stages, const Grouping& grouping,
                                         FusionConstraints& constraints);

}  // namespace weft::compiler
