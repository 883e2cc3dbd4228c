// Composites that stay whole in a template, because their expansions depend on the true sizes.
#pragma once

#include <span>
#include <string>

#include "tracer/ir/builder.h"

namespace weft::ir {

// (x) {shape}: the adjoint of the Broadcast primitive.
const Op& sum_over_broadcast_op();
// (ok, subject?) {message, sizes}: a Check whose message has "{size}" for each of `sizes`.
const Op& check_with_sizes_op();

// These apply the op if a size is deferred, and otherwise its definition.
Value sum_over_broadcast(Value x, const Extents& shape);
void check_with_sizes(std::span<const Value> operands, std::string message, const Extents& sizes);

}  // namespace weft::ir
