#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// The type of a function on the reals: float32 for an operand of integers or bools.
inline DType real_type_for(DType dtype) {
  return is_floating_point(dtype) ? dtype : DType::Float32;
}

// Towards 0. Integers stay as they are.
Value trunc(Value x);

Value is_inf(Value x);

}  // namespace weft::ir::ops
