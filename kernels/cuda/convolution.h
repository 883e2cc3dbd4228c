#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/products.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// cuDNN's plans for the problem, in the order of its heuristics: those that keep the precision that
// was asked for and need no more than `max_workspace_bytes`. With `many`, all that are worth
// timing; otherwise only the first few, up to one that is deterministic.
std::vector<kernels::Candidate> convolution_candidates(Context& context,
                                                       const kernels::ConvolutionProblem& problem,
                                                       std::size_t max_workspace_bytes, bool many);

// Builds only the plan that had this Candidate::name. The result has one candidate or none.
std::vector<kernels::Candidate> named_convolution_candidate(
    Context& context, const kernels::ConvolutionProblem& problem, std::size_t max_workspace_bytes,
    std::string_view name);

}  // namespace weft::cuda
