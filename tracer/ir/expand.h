// Replacing composites by their definitions, and the reverse: a graph as a composite.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "runtime/base/hash.h"
#include "tracer/ir/graph.h"
#include "tracer/ir/graph_template.h"

namespace weft::ir {

// The same function in primitives, with the same inputs and outputs. Each node's origin is the
// base_name() of the op that it came from. Nothing is dropped or reordered.
Graph expand_composites(const Graph& graph);

// The same, but leaves whole the composites that `keep` accepts.
Graph expand_composites(const Graph& graph, const std::function<bool(const Op&)>& keep);

// What one composite node of `graph` computes, in terms of other ops.
Graph definition_of(const Graph& graph, const Node& node);

// A composite without attributes that applies `graph`, named "<name>#<hash of the graph>": two with
// one name do the same. A graph or recording that uses it keeps it alive. Thread-safe.
// The graph's sizes are constant.
OpRef graph_op(std::string_view name, Graph graph);

// The same for a template. The op's one attribute, `sizes`, is a Shape with each symbol's value.
OpRef graph_op(std::string_view name, GraphTemplate graph);

// What those start from: an op named "<name>#<hash>", with any number of inputs and outputs.
std::shared_ptr<Op> make_hashed_op(std::string_view name, Hash hash);

}  // namespace weft::ir
