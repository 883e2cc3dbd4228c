// The data gradient of a convolution whose windows are more than one pixel, and may overlap.
#pragma once

#include <memory>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/product.h"

namespace weft::cpu {

// `tap` is patches(dx) += dy x w for one tap of the window. If its `c` is unfolded, all taps are
// computed together.
std::shared_ptr<const kernels::ProductCall> plan_data_gradient(
    const Product& tap, const kernels::ConvolutionProblem& problem, KernelCache& cache);

}  // namespace weft::cpu
