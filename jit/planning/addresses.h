#pragma once

#include <vector>

#include "jit/fusion/aliasing.h"
#include "jit/plan/plan.h"
#include "jit/planning/launches.h"

namespace weft::compiler {

// Gives every tensor its place: a run's binding number i if it is `externals[i]`, and otherwise a
// part of the arena. The first `inputs` of them are inputs. Launches that are the same code come to
// share one kernel.
Plan assign_addresses(Launches launches, const std::vector<loop::TensorId>& externals,
                      std::size_t inputs, const Aliases& aliases);

}  // namespace weft::compiler
