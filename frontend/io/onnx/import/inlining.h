// The first stage of an import. It checks that the graph is well formed, and simplifies it:
//  - each call of one of the model's functions is replaced by the function's body
//  - Constant nodes, and the initialisers of subgraphs, become initialisers of the main graph
//  - Identity nodes are removed
//  - no two values have the same name, whichever graphs they are in
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

struct FlatGraph {
  Graph graph;
  // Of the standard domain.
  std::int64_t opset = 0;
  // The initialisers that were Constant nodes.
  std::set<std::string> constants;
};

// Throws if a value is read before it is produced, as in a cycle, if one is produced twice, or if
// the functions are recursive or expand to too many nodes.
FlatGraph inline_functions(Model model);

// For errors: "node 'conv1' (Conv)".
std::string describe(const Node& node);

}  // namespace weft::io::onnx
