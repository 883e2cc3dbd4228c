// Lowers Check nodes to dataflow, so that a failed check costs no branch and no wait on the device.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tracer/executor.h"
#include "tracer/graph.h"

namespace weft::ir {

struct CheckedGraph {
  Graph graph;
  // One for each check, in order. When there is none, `graph` is unchanged.
  std::vector<std::string> messages;
};

// Adds a last output, an int32 scalar: 0, or 1 + the index of the first check that failed. An
// update whose value is defined after a failed check yields its old value instead, so a bad label
// leaves the weights as they were. `graph` holds only primitives.
CheckedGraph lower_checks(Graph graph, std::span<const Update> updates);

}  // namespace weft::ir
