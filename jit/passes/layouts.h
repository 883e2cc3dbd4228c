#pragma once

#include <map>
#include <string>
#include <vector>

#include "jit/passes/call_site.h"

namespace weft::compiler {

// A graph with the layout that each value has if it is ever stored.
struct LaidOutGraph {
  ir::Graph graph;
  std::vector<Layout> layouts;
  // By first result, once materialize() has made them.
  std::map<ir::ValueId, CallSite> calls;
};

// Gives calls the layouts that they declare, such as channels-last for convolutions, and carries
// those through the ops between them, so that no transposing kernel separates two. A value that
// nothing upstream has an opinion on, such as a matmul's result, takes the layout that its
// consumers want.
LaidOutGraph assign_layouts(ir::Graph graph, const ir::Signature& signature, const Claims& claims);

// The graph, and then each layout that is not row-major.
std::string to_string(const LaidOutGraph& laid_out);

}  // namespace weft::compiler
