// The algorithms for a convolution or a matmul, and what each is expected to cost.
#pragma once

#include "jit/cpu/kernel_cache.h"
#include "kernels/planner.h"

namespace weft::cpu {

// The generated candidates keep their code in `cache`.
void claim_products(kernels::Planner& planner, KernelCache& cache);

}  // namespace weft::cpu
