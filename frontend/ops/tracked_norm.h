// What batch norm and instance norm share, as functions and as modules.
#pragma once

#include <weft/tensor.h>

#include "frontend/tensor/dispatch.h"

namespace weft::ops {

// Records `op`, one of those two, and updates the running statistics. `momentum` may be a tensor,
// so that a cumulative average does not have to read its count.
Tensor tracked_norm(const ir::Op& op, const Tensor& input, const Tensor& running_mean,
                    const Tensor& running_var, const Tensor& weight, const Tensor& bias,
                    bool use_input_stats, dispatch::Operand momentum, double eps);

}  // namespace weft::ops
