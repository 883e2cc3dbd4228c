// Convolutions and matmuls: as problems for a library, and without one.
#pragma once

#include "jit/backend.h"
#include "tracer/executor.h"

namespace weft::compiler {

inline bool is_product(const ir::Node& node) {
  return node.is(ir::Primitive::Matmul) || ir::is_convolution(*node.op->primitive);
}

// A collective is one too: a launch of its own, on operands that are in memory.
inline bool is_library_call(const ir::Node& node) {
  return is_product(node) || ir::is_collective(*node.op->primitive);
}

kernels::ConvolutionProblem convolution_problem(const ir::Graph& graph, const ir::Node& node,
                                                const ir::Signature& signature);
// With both operands row-major.
kernels::MatmulProblem matmul_problem(const ir::Graph& graph, const ir::Node& node,
                                      const ir::Signature& signature);

// Leaves only the calls that the back end's libraries take. A half type goes through float32 if
// that helps; anything else becomes products and sums, which fuse into one loop nest.
ir::Graph lower_unsupported_calls(const ir::Graph& graph, const ir::Signature& signature,
                                  Backend& backend);

}  // namespace weft::compiler
