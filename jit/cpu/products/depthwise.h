// Convolutions in which each channel has one filter of its own, in all three directions.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "kernels/products.h"

namespace weft::cpu::depthwise {

// It takes every floating-point type, and any geometry but that of a huge window or stride.
bool applies_to(const kernels::ConvolutionProblem& problem);

// It makes no code for one size alone.
std::shared_ptr<const kernels::ProductCall> plan(const kernels::ConvolutionProblem& problem,
                                                 KernelCache& cache);

}  // namespace weft::cpu::depthwise
