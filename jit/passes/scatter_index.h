#pragma once

#include <cstdint>

#include "tracer/ir/builder.h"

namespace weft::compiler {

// A scatter's `index`, with a size of 1 in each dimension but `dim` along which it is known to be
// the same.
ir::Value distinct_lines(ir::Value index, std::int64_t dim);

}  // namespace weft::compiler
