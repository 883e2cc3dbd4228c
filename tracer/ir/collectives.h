// The collective primitives, as the runtime knows them.
#pragma once

#include "runtime/dist/collective.h"
#include "tracer/ir/builder.h"

namespace weft::ir {

inline bool is_collective(const Node& node) {
  return node.op->primitive && is_collective(*node.op->primitive);
}

// What `node` does to an operand of type `x`.
dist::Collective collective_of(const Node& node, const Type& x);

// The inverse: applies `collective` to the vector `x`, whose type stands for its dtype and count.
Value apply_collective(const dist::Collective& collective, Value x);

// Makes each collective's result the `after` of the next. From then on dataflow alone keeps them
// apart and in order, whatever a pass does. `graph` holds only primitives.
Graph chain_collectives(const Graph& graph);

}  // namespace weft::ir
