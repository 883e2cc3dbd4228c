#pragma once

#include "tracer/ir/graph.h"

namespace weft::compiler {

// Turns a write to a slice with a long step, such as a diagonal, into a scatter. Fused into its
// reader, it would cost a division for every element that it leaves alone.
ir::Graph scatter_sparse_writes(const ir::Graph& graph);

}  // namespace weft::compiler
