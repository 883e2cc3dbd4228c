// What matrix products and convolutions share.
#pragma once

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// The input with this name, as an operand of the product. It is widened if the call has a bias, so
// that the result is rounded only once.
Value factor(const Call& call, std::string_view input);

// Adds the call's optional bias along dimension `dim` of a product of such factors, and rounds.
Value biased(const Call& call, Value y, std::size_t dim);

}  // namespace weft::ir::ops
