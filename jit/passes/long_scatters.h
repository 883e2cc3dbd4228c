#pragma once

#include <cstdint>

#include "tracer/ir/graph.h"

namespace weft::compiler {

// A ScatterAdd of up to this many updates along its dimension adds each straight to its
// destination. That is the running sum that a reduction's blocks have too.
inline constexpr std::int64_t kMaxRoundedUpdates = 512;

// Makes each longer ScatterAdd of reals as accurate as a sum: the updates to a destination that
// many of them share are summed apart, in float64, and then added once. Time and memory stay in
// proportion to the updates, however large the tensor that they go to.
ir::Graph widen_long_scatters(const ir::Graph& graph);

}  // namespace weft::compiler
