#include "jit/planning/calls.h"

#include <utility>

#include "jit/passes/call_site.h"
#include "jit/planning/preparations.h"

namespace weft::compiler {

CallPlanner::CallPlanner(const LaidOutGraph& laid_out, const Aliases& aliases,
                         const ir::Signature& signature, Backend& backend)
    : laid_out_(laid_out), aliases_(aliases), signature_(signature), backend_(backend) {
  // A GPU's libraries take weights as they lie.
  if (signature.repeated && !backend.target().gpu) {
    steady_ = find_steady_operands(laid_out.graph, signature);
  }
}

PlannedCall CallPlanner::plan(const ir::Node& node, bool adds_bias) const {
  const ir::Graph& graph = laid_out_.graph;
  ir::ValueId a = node.inputs[0];
  ir::ValueId b = node.inputs[1];
  const auto planned = [&](auto problem, auto plan_it) {
    problem.steady_weights =
        steady_.contains(b) && !node.is(ir::Primitive::ConvolutionWeightGradient);
    return PlannedCall{(backend_.*plan_it)(problem, signature_.repeated), to_string(problem),
                       aliases_.memory(a), aliases_.memory(b), problem.steady_weights};
  };
  if (!node.is(ir::Primitive::Matmul)) {
    return planned(convolution_problem(graph, node, signature_), &Backend::plan_convolution);
  }

  const auto is_transposed = [&](ir::ValueId matrix) {
    return is_transposed_matrix(graph.type(matrix).shape, laid_out_.layouts[matrix]);
  };
  kernels::MatmulProblem problem = matmul_problem(graph, node, signature_);
  problem.a_transposed = is_transposed(node.inputs[0]);
  problem.b_transposed = is_transposed(node.inputs[1]);
  problem.adds_bias = adds_bias;
  if (adds_bias) problem.wide_result = false;  // The library rounds after it has added.
  if (is_transposed(node.outputs[0])) {        // Then compute its transpose, b' a'.
    std::swap(a, b);
    std::swap(problem.m, problem.n);
    problem.a_transposed = !std::exchange(problem.b_transposed, !problem.a_transposed);
  }
  return planned(problem, &Backend::plan_matmul);
}

}  // namespace weft::compiler
