#pragma once

#include "kernels/call_kind.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// One of the ops of kernels/linalg.h, by cuSOLVER or cuBLAS, a matrix at a time. Many small
// matrices are left to the op's definition. The calls may wait for the GPU, and so cannot be
// captured.
kernels::CallKind factorization_kind(Context& context, const char* op);

}  // namespace weft::cuda
