#pragma once

#include "kernels/attention.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// Every candidate needs memory that is linear in the lengths. cuDNN is one only when the problem is
// tuned: its plan takes about a second, and is checked before it is used.
kernels::CallKind attention_kind(Context& context, kernels::AttentionDirection direction);

}  // namespace weft::cuda
