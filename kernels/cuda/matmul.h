#pragma once

#include <memory>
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

// A matmul that is a step of a larger call.
class InnerMatmul : public kernels::ProductCall {
 public:
  // Like run(), but adds the product to what `out` holds.
  virtual void accumulate(const kernels::ProductOperands& operands) const = 0;
};

// The first of those algorithms, or null. The latest thousand are remembered.
std::shared_ptr<const InnerMatmul> inner_matmul(Context& context,
                                                const kernels::MatmulProblem& problem);

}  // namespace weft::cuda
