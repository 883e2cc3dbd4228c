// Moving work out of a loop.
#pragma once

#include <span>
#include <vector>

#include "jit/loop/target.h"
#include "tracer/ir/builder.h"

namespace weft::compiler {

// The results of `loop` with this `body` and these operands. Only those that are `wanted` are sure
// to be there. These leave the loop, and are computed for all steps at once, by vmap's rules:
//
//   - what is the same at every step
//   - a product of weights with what does not depend on a carry, such as a cell's input projection
//   - such a product that no carry depends on, and views of what is stacked
//   - a backward loop's sums over the steps, so that a weight's gradient is one long product
//
// Nothing is stacked for that if it is far larger than the slices that the loop reads and writes.
std::vector<ir::Value> with_least_loop(ir::Builder& builder, const ir::Node& loop,
                                       const ir::Graph& body, std::span<const ir::Value> operands,
                                       const std::vector<bool>& wanted, const Target& target);

}  // namespace weft::compiler
