// Replacing composites by their definitions, and the reverse: a graph as a composite.
#pragma once

#include <functional>
#include <string_view>

#include "tracer/ir/graph.h"

namespace weft::ir {

// The same function in primitives, with the same inputs and outputs. Each node's origin is the
// base_name() of the op that it came from. Nothing is dropped or reordered.
Graph expand_composites(const Graph& graph);

// The same, but leaves whole the composites that `keep` accepts.
Graph expand_composites(const Graph& graph, const std::function<bool(const Op&)>& keep);

// A composite without attributes that applies `graph`, named "<name>#<hash of the graph>": two with
// one name do the same. A graph or recording that uses it keeps it alive. Thread-safe.
OpRef graph_op(std::string_view name, Graph graph);

}  // namespace weft::ir
