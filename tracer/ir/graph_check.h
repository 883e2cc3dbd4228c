// Lets code that depends on the IR check each graph that a Builder finishes.
#pragma once

#include "tracer/ir/graph.h"

namespace weft::ir {

// Set before main() by tracer/text/round_trip.cpp, which needs the parser.
inline constinit void (*check_finished_graph)(const Graph& graph) = nullptr;

}  // namespace weft::ir
