// Formulas that stay finite, with all their derivatives, however large the operand.
#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// log(1 + exp(x)).
Value softplus(Value x);
// log(1 / (1 + exp(-x))).
Value log_sigmoid(Value x);

}  // namespace weft::ir::ops
