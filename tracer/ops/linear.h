// What matrix products and convolutions share.
#pragma once

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// Refuses a bool input, and an operand `name` of another dtype.
void expect_dtype_of_input(const Call& call, const char* name);

// Adds the call's optional bias along dimension `dim`.
Value biased(const Call& call, Value y, std::size_t dim);

}  // namespace weft::ir::ops
