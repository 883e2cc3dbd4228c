// LU, Cholesky and triangular solves for matrices so small that a call into LAPACK would cost more
// than the work.
#pragma once

#include "kernels/call_kind.h"
#include "kernels/linalg.h"

namespace weft::cpu {

// Null for other ops, and for other orders than 2 to 6.
kernels::CallRef plan_small_matrices(const kernels::Problem& problem, kernels::LinalgOp op);

}  // namespace weft::cpu
