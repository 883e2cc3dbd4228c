#pragma once

#include <vector>

#include "kernels/cuda/candidate.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// cuBLASLt's algorithms for the problem, in the order of its heuristics: with `many`, all that are
// worth timing, and otherwise the first. None for integers, or where an erratum forbids it.
std::vector<Candidate> matmul_candidates(Context& context, const kernels::MatmulProblem& problem,
                                         bool many);

}  // namespace weft::cuda
