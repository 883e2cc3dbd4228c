// The algorithms for a convolution or a matmul, and what each is expected to cost.
#pragma once

#include "jit/cpu/kernel_cache.h"
#include "kernels/planner.h"
#include "kernels/quantized.h"

namespace weft::cpu {

// The generated candidates keep their code in `cache`.
void claim_products(kernels::Planner& planner, KernelCache& cache);

// The GEMV for a few rows, and otherwise the GEMM.
kernels::CallRef plan_quantized(const kernels::QuantizedProblem& problem, KernelCache& cache);

}  // namespace weft::cpu
