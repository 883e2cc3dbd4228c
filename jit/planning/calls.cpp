#include "jit/planning/calls.h"

#include <utility>

#include "jit/passes/library_calls.h"

namespace weft::compiler {

PlannedCall plan_call(const LaidOutGraph& laid_out, const Homes& homes, const ir::Node& node,
                      const ir::Signature& signature, Backend& backend, bool adds_bias) {
  const ir::Graph& graph = laid_out.graph;
  loop::TensorId a = homes.memory(node.inputs[0]);
  loop::TensorId b = homes.memory(node.inputs[1]);
  if (!node.is(ir::Primitive::Matmul)) {
    const auto problem = convolution_problem(graph, node, signature);
    return {backend.plan_convolution(problem, signature.repeated), to_string(problem), a, b};
  }

  const auto is_transposed = [&](ir::ValueId matrix) {
    return is_transposed_matrix(graph.type(matrix).shape, laid_out.layouts[matrix]);
  };
  kernels::MatmulProblem problem = matmul_problem(graph, node, signature);
  problem.a_transposed = is_transposed(node.inputs[0]);
  problem.b_transposed = is_transposed(node.inputs[1]);
  problem.adds_bias = adds_bias;
  if (is_transposed(node.outputs[0])) {  // Then compute its transpose, b' a'.
    std::swap(a, b);
    std::swap(problem.m, problem.n);
    problem.a_transposed = !std::exchange(problem.b_transposed, !problem.a_transposed);
  }
  return {backend.plan_matmul(problem, signature.repeated), to_string(problem), a, b};
}

}  // namespace weft::compiler
