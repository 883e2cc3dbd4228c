#pragma once

#include "kernels/call_kind.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// Products with weights in 8 or 4 bits. A few rows take one kernel, which reads the codes where
// they lie. Otherwise the weights are widened a panel at a time, for cuBLASLt.
kernels::CallKind quantized_kind(Context& context);

}  // namespace weft::cuda
