#pragma once

#include "kernels/call_kind.h"
#include "runtime/cuda/context.h"

namespace weft::cuda {

// The Custom primitive. Planning one throws Error, with NVRTC's words, if its source does not
// compile.
kernels::CallKind user_kernel_kind(Context& context);

}  // namespace weft::cuda
