// Weights that a program only reads are likely to be the same on its next run, as in inference. The
// CPU then keeps them cast and packed, for as long as their buffer stays as it is.
#pragma once

#include <set>
#include <vector>

#include "jit/planning/launches.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// The operands of products that are an input, or a cast or a view of one, which the program does
// not update and no other product uses. A backward pass would, and its weights are about to change.
std::set<ir::ValueId> find_steady_operands(const ir::Graph& graph, const ir::Signature& signature);

// Gives each call with steady weights their source, and the launch that prepares them, if any. The
// `externals` are the program's inputs and results.
void attach_steady_weights(Launches& launches, const ir::Graph& graph,
                           const std::vector<loop::TensorId>& externals);

}  // namespace weft::compiler
