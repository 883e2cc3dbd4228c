#pragma once

#include <vector>

#include "kernels/call_kind.h"
#include "kernels/products.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// cuBLASLt's algorithms for the problem, in the order of its heuristics: with `many`, all that are
// worth timing, and otherwise the first. None for narrow weights, for a batch that one stride does
// not step through, or where an erratum forbids it.
std::vector<kernels::Candidate> matmul_candidates(Context& context,
                                                  const kernels::MatmulProblem& problem, bool many);

}  // namespace weft::cuda
