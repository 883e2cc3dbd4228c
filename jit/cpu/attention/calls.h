// Fused attention on the CPU: the GEMM's tiles, with a routine on each strip of scores between
// them. Scores exist only for a block of keys at a time, and the bits do not depend on the threads.
#pragma once

#include "jit/cpu/kernel_cache.h"
#include "kernels/attention.h"
#include "kernels/planner.h"

namespace weft::cpu {

// The calls keep their code in `cache`.
void claim_attention(kernels::Planner& planner, KernelCache& cache);

kernels::CallRef plan_attention_forward(const kernels::AttentionProblem& problem,
                                        KernelCache& cache);
kernels::CallRef plan_attention_backward(const kernels::AttentionProblem& problem,
                                         KernelCache& cache);

}  // namespace weft::cpu
