// The CPU's calls for the two ops of tracer/ops/sorting.h.
#pragma once

#include "kernels/planner.h"

namespace weft::cpu {

void claim_sorting(kernels::Planner& planner);

}  // namespace weft::cpu
