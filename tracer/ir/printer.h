// The text of a whole program. graph.h declares that of a graph alone.
#pragma once

#include <string>

#include "tracer/ir/executor.h"

namespace weft::ir {

std::string to_string(const Graph& graph, const Signature& signature);

}  // namespace weft::ir
