// The nodes that a library runs, and the problems that they put to it.
#pragma once

#include <optional>

#include "kernels/library_call.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

inline bool is_product(const ir::Node& node) {
  return node.is(ir::Primitive::Matmul) || ir::is_convolution(*node.op->primitive);
}

// A collective is one too: a launch of its own, on operands that are in memory.
inline bool is_library_call(const ir::Node& node) {
  return is_product(node) || ir::is_collective(*node.op->primitive);
}

// Whether the node converts a half type to float32.
inline bool widens_half(const ir::Graph& graph, const ir::Node& node) {
  return node.is(ir::Primitive::Convert) && is_half(graph.type(node.inputs[0]).dtype) &&
         graph.type(node.outputs[0]).dtype == DType::Float32;
}

// The half type that both operands of a matmul have just been widened from, if there is one.
std::optional<DType> half_operands(const ir::Graph& graph, const ir::Node& node);

kernels::ConvolutionProblem convolution_problem(const ir::Graph& graph, const ir::Node& node,
                                                const ir::Signature& signature);
// With both operands row-major. If they are half_operands(), the call reads those.
kernels::MatmulProblem matmul_problem(const ir::Graph& graph, const ir::Node& node,
                                      const ir::Signature& signature);

}  // namespace weft::compiler
