// Convolution and matmul through oneDNN.
#pragma once

#include <memory>
#include <string>

#include "kernels/products.h"

namespace weft::cpu {

std::string onednn_version();
// The instruction sets that oneDNN will use, as its own bit mask.
unsigned onednn_instructions();
// Whether it multiplies this type on this processor.
bool onednn_takes(DType dtype);

// Null for a type that it does not take, for operands of two types, and where oneDNN has only its
// reference implementation, or one that is known to be wrong.
std::shared_ptr<const kernels::ProductCall> plan_onednn(const kernels::ConvolutionProblem& problem);
std::shared_ptr<const kernels::ProductCall> plan_onednn(const kernels::MatmulProblem& problem);

}  // namespace weft::cpu
