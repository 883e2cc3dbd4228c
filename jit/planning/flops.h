// Floating-point operations, for reports.
#pragma once

#include "jit/loop/nest.h"
#include "tracer/ir/graph.h"

namespace weft::compiler {

// One for each arithmetic primitive at each point where it varies, be it `add` or `exp`, and one
// for each element that is reduced.
double flops_of(const loop::Nest& nest);

// Of a matmul or a convolution: two for each product of the direct method, whatever method runs.
double flops_of(const ir::Graph& graph, const ir::Node& call);

}  // namespace weft::compiler
