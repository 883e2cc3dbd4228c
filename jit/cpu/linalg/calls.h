#pragma once

#include "kernels/planner.h"

namespace weft::cpu {

// The ops of kernels/linalg.h.
void claim_linalg(kernels::Planner& planner);

}  // namespace weft::cpu
