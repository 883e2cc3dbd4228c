// Convolution and matmul as generated matrix products.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "kernels/products.h"

namespace weft::cpu {

// Both are null unless format.cpp has a row for the operands' types. Neither makes code for one
// size alone. Where sizes vary, the packing depends only on the weights; but a product of a single
// row is a class of its own.

// Also null for a depthwise convolution, whose products would each have a single channel.
std::shared_ptr<const kernels::ProductCall> plan_gemm(const kernels::ConvolutionProblem& problem,
                                                      KernelCache& cache);
std::shared_ptr<const kernels::ProductCall> plan_gemm(const kernels::MatmulProblem& problem,
                                                      KernelCache& cache);

// Whether the GEMM has whole windows of x in rows of its own, a block at a time. Otherwise it finds
// them in place, and no tile goes beyond the channels of one tap.
bool gemm_unfolds_windows(const kernels::ConvolutionProblem& problem);

}  // namespace weft::cpu
