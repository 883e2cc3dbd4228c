#include "jit/passes/call_site.h"

namespace weft::compiler {

using ir::Primitive;
using kernels::ConvolutionKind;

std::optional<DType> half_operands(const ir::Graph& graph, const ir::Node& node) {
  const auto source_type = [&](ir::ValueId operand) -> std::optional<DType> {
    const ir::Node* producer = graph.producer(operand);
    if (producer == nullptr || !widens_half(graph, *producer)) return std::nullopt;
    return graph.type(producer->inputs[0]).dtype;
  };
  if (!node.is(Primitive::Matmul)) return std::nullopt;
  const std::optional<DType> dtype = source_type(node.inputs[0]);
  return dtype == source_type(node.inputs[1]) ? dtype : std::nullopt;
}

kernels::ConvolutionProblem convolution_problem(const ir::Graph& graph, const ir::Node& node,
                                                const ir::Signature& signature) {
  const Shape& a = graph.type(node.inputs[0]).shape;
  const Shape& b = graph.type(node.inputs[1]).shape;
  const ir::Type& result = graph.type(node.outputs[0]);
  kernels::ConvolutionProblem problem{ConvolutionKind::Forward, result.dtype, a, b, result.shape};
  if (node.is(Primitive::ConvolutionDataGradient)) {
    problem = {ConvolutionKind::DataGradient, result.dtype, result.shape, b, a};
  } else if (node.is(Primitive::ConvolutionWeightGradient)) {
    problem = {ConvolutionKind::WeightGradient, result.dtype, b, result.shape, a};
  }
  problem.stride = node.attribute<Dims>("stride");
  problem.padding = node.attribute<Dims>("padding");
  problem.dilation = node.attribute<Dims>("dilation");
  problem.groups = node.attribute<std::int64_t>("groups");
  problem.allow_tf32 =
      signature.device.is_cuda() && signature.tf32.convolution && result.dtype == DType::Float32;
  return problem;
}

kernels::MatmulProblem matmul_problem(const ir::Graph& graph, const ir::Node& node,
                                      const ir::Signature& signature) {
  const ir::Type& result = graph.type(node.outputs[0]);
  const std::int64_t m = result.shape[result.rank() - 2];
  const std::int64_t n = result.shape.back();
  const std::optional<DType> half = half_operands(graph, node);
  return {.dtype = half.value_or(result.dtype),
          .batch = result.shape.numel() / (m * n),
          .m = m,
          .n = n,
          .k = graph.type(node.inputs[0]).shape.back(),
          .allow_tf32 = signature.device.is_cuda() && signature.tf32.matmul &&
                        result.dtype == DType::Float32 && !half,
          .wide_result = half.has_value()};
}

}  // namespace weft::compiler
