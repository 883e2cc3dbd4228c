#pragma once

#include "tracer/ir/graph.h"

namespace weft::compiler {

// A sum of slices that are each padded with zeros, and that together tile a dimension, becomes
// their concatenation. That is how the gradients of a tensor's chunks meet in the body of a loop.
ir::Graph join_padded_slices(const ir::Graph& graph);

}  // namespace weft::compiler
