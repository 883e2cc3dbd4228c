// The three ways in which a GPU computes attention. Each plan is null if it does not take the
// problem after all.
#pragma once

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/gpu_kinds.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

using kernels::kAttentionAlignment;

// The forward op, by a kernel that reads keys and values where they lie. It is a RecordedCall.
bool fits_few_queries(const kernels::AttentionProblem& problem);
kernels::CallRef plan_few_queries(Context& context, const kernels::AttentionProblem& problem);

// Either op in any type, a block of queries at a time, with cuBLASLt for the products. It takes
// fewer heads at once, and then fewer queries, to keep a block to `most_scores`.
kernels::CallRef plan_query_blocks(Context& context, const kernels::AttentionProblem& problem,
                                   std::int64_t most_scores);

// Either op, by cuDNN's fused kernels.
bool suits_cudnn(const Context& context, const kernels::AttentionProblem& problem);
bool cudnn_is_deterministic(const Context& context, const kernels::AttentionProblem& problem);
kernels::CallRef plan_cudnn_attention(Context& context, const kernels::AttentionProblem& problem);

}  // namespace weft::cuda
