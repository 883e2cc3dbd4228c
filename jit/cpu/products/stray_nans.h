// Keeps an infinity or a NaN in one operand of a weight gradient out of the taps that never read
// it.
//
// oneDNN and the GEMM multiply by zeros where a window meets padding, and where a row does not fill
// their last pair or vector. That changes no finite sum, but 0 times infinity is NaN.
#pragma once

#include <memory>

#include "kernels/products.h"

namespace weft::cpu {

// `call` itself if it is null, or if the problem is no weight gradient or has no such zeros.
std::shared_ptr<const kernels::ProductCall> without_stray_nans(
    std::shared_ptr<const kernels::ProductCall> call, const kernels::ConvolutionProblem& problem);

}  // namespace weft::cpu
