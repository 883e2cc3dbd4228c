// Convolution and matmul through oneDNN.
#pragma once

#include <memory>
#include <string>

#include "kernels/library_call.h"

namespace weft::kernels {

std::string onednn_version();
// The instruction sets that oneDNN will use, as its own bit mask.
unsigned onednn_instructions();

// Null for float64, for a half type that this processor has no instructions for, and where oneDNN
// has only its reference implementation, or one that is known to be wrong.
std::shared_ptr<const LibraryCall> plan_onednn(const ConvolutionProblem& problem);
std::shared_ptr<const LibraryCall> plan_onednn(const MatmulProblem& problem);

}  // namespace weft::kernels
