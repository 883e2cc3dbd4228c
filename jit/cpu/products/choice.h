// Which algorithm computes a convolution or a matmul.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "kernels/library_call.h"

namespace weft::cpu {

// What the choice of an algorithm depends on, beside its problem.
cache::Fields algorithm_environment(const KernelCache& cache);

// The algorithm that a cost model expects to be fastest with the calling thread's team, or null if
// none takes the problem. With `tune`, those that the model cannot tell apart are timed,
// unless the disk cache knows the outcome.
std::shared_ptr<const kernels::LibraryCall> choose_algorithm(
    const kernels::ConvolutionProblem& problem, bool tune, KernelCache& cache);
std::shared_ptr<const kernels::LibraryCall> choose_algorithm(const kernels::MatmulProblem& problem,
                                                             bool tune, KernelCache& cache);

}  // namespace weft::cpu
