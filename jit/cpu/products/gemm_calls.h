// Convolution and matmul as generated matrix products, on the weights as they lie.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "kernels/library_call.h"

namespace weft::cpu {

// Null unless the problem is in float32 and has one group.
std::shared_ptr<const kernels::LibraryCall> plan_gemm(const kernels::ConvolutionProblem& problem,
                                                      KernelCache& cache);
// Null unless the problem is in float32 and has a batch of 1.
std::shared_ptr<const kernels::LibraryCall> plan_gemm(const kernels::MatmulProblem& problem,
                                                      KernelCache& cache);

}  // namespace weft::cpu
