#pragma once

#include "jit/fusion/fused_program.h"
#include "jit/loop/target.h"

namespace weft::compiler {

// Bundles independent kernels that differ only in their sizes, such as those that clip or update
// each parameter, so that each kind is one launch. Ops are reordered to bring a bundle together.
void fuse_horizontally(FusedProgram& fused, const ir::Graph& graph, const Target& target);

}  // namespace weft::compiler
