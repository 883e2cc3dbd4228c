// The trusted results of products: a sample of their elements, each summed term by term in float64.
#pragma once

#include <span>
#include <vector>

#include "kernels/call_kind.h"
#include "kernels/products.h"

namespace weft::kernels {

std::vector<Expectation> sum_matmul_sample(const Problem& problem,
                                           std::span<const TrialOperand> operands);
std::vector<Expectation> sum_convolution_sample(const ConvolutionProblem& problem,
                                                std::span<const TrialOperand> operands);

}  // namespace weft::kernels
