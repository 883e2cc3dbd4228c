#include "jit/planning/flops.h"

#include <utility>

namespace weft::compiler {

using ir::Primitive;

double flops_of(const loop::Nest& nest) {
  double flops = 0;
  for (loop::ExprId id = 0; std::cmp_less(id, nest.exprs.size()); ++id) {
    const loop::Expr& expr = nest.exprs[id];
    if (expr.kind != loop::Expr::Kind::Elementwise || !is_floating_point(expr.dtype) ||
        expr.primitive == Primitive::Convert || expr.primitive == Primitive::Select) {
      continue;
    }
    double points = 1;
    for (const loop::Axis& axis : nest.axes) {
      if (nest.depends_on(id, axis.atom)) points *= static_cast<double>(axis.extent);
    }
    flops += points;
  }
  for (const loop::Reduction& reduction : nest.reductions) {
    if (!is_floating_point(reduction.dtype)) continue;
    flops += static_cast<double>(nest.count(false)) * static_cast<double>(nest.count(true));
  }
  return flops;
}

double flops_of(const ir::Graph& graph, const ir::Node& call) {
  const Shape& a = graph.type(call.inputs[0]).shape;
  const Shape& b = graph.type(call.inputs[1]).shape;
  const Shape& result = graph.type(call.outputs[0]).shape;
  const auto products = [](const Shape& sums, std::int64_t terms) {
    return 2 * static_cast<double>(sums.numel()) * static_cast<double>(terms);
  };
  if (call.is(Primitive::Matmul)) return products(result, a.back());
  const Shape& y = call.is(Primitive::Convolution) ? result : a;
  const Shape& w = call.is(Primitive::ConvolutionWeightGradient) ? result : b;
  return products(y, w.numel() / w[0]);
}

}  // namespace weft::compiler
