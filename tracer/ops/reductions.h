#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// Each element's row-major index among `dims`.
Value flat_index(Builder& builder, const Dims& dims, const Type& type);

// The flat_index() of the first `candidate` over `dims`, or their count when there is none.
Value first_index(Value candidate, const Dims& dims);

// Which elements of `x` gave `extreme`, its maximum or minimum over `dims`.
Value attains(Value x, Value extreme, const Dims& dims);

}  // namespace weft::ir::ops
