#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// Logits less their maximum, so that no exponential overflows. Softmax does not depend on the
// shift, so it takes no gradient.
Value shift_logits(Value logits, const Dims& dims);

// The list of dimensions that a softmax along `dim`, perhaps negative, sums over: none for a
// scalar.
Dims softmax_dims(std::int64_t dim, std::size_t rank);

}  // namespace weft::ir::ops
