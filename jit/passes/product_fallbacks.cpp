#include "jit/passes/product_fallbacks.h"

#include <algorithm>

#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Value;
using kernels::ConvolutionKind;

template <typename List>
List joined(std::initializer_list<IntegerList> parts) {
  List list;
  for (const IntegerList& part : parts) {
    for (const std::int64_t entry : part) list.push_back(entry);
  }
  return list;
}

Dims spatial_sizes(const Shape& shape) {
  return std::vector<std::int64_t>(shape.begin() + 2, shape.end());
}

Value matmul_as_loops(Value a, Value b) {
  const auto rank = static_cast<std::int64_t>(a.type().rank());
  return ir::sum(ir::unsqueeze(a, {rank}) * ir::unsqueeze(b, {rank - 2}), {rank - 1});
}

// Whether loops serve a matmul better than a library would.
bool prefers_loops(const ir::Graph& graph, const ir::Node& node) {
  // With a vector, oneDNN keeps one running sum for each result, which is 0.3% off after 300,000
  // equal terms. Layers are narrower than this, and so keep their packed weights.
  constexpr std::int64_t kMaxVectorTerms = 32'768;
  // Widening the second operand for a library moves 10 bytes an element. Loops read its 2 bytes
  // once for each row of the first. So it is with a batch of attention's values, while decoding.
  // A lone matrix is left to the library, which may keep it widened and packed.
  constexpr std::int64_t kMaxMixedRows = 4;

  if (!node.is(Primitive::Matmul)) return false;
  const Shape& first = graph.type(node.inputs[0]).shape;
  const std::int64_t rows = first[first.size() - 2];
  const bool has_vector = rows == 1 || graph.type(node.inputs[1]).shape.back() == 1;
  if (has_vector && first.back() > kMaxVectorTerms) return true;
  const ir::Node* second = graph.producer(node.inputs[1]);
  const bool is_batch = first.numel() > rows * first.back();
  return is_batch && rows <= kMaxMixedRows && second != nullptr && widens_half(graph, *second) &&
         !half_operands(graph, node);
}

// All three convolutions are sums of products over one space,
//   [batch, output positions..., group, output channel, window..., input channel],
// which walks each operand in its channels-last order.
class ConvolutionLoops {
 public:
  explicit ConvolutionLoops(const kernels::ConvolutionProblem& problem)
      : problem_(problem),
        d_(problem.x.size() - 2),
        positions_(spatial_sizes(problem.y)),
        window_(spatial_sizes(problem.w)),
        group_outputs_{problem.groups, problem.w[0] / problem.groups} {}

  Value compute(Value a, Value b) const {
    switch (problem_.kind) {
      case ConvolutionKind::Forward:
        return channels_first(ir::sum(spread_x(a) * spread_w(b), ir::dim_range(d_ + 3, 2 * d_ + 4)),
                              problem_.y);
      case ConvolutionKind::WeightGradient:
        return channels_first(ir::sum(spread_y(a) * spread_x(b), ir::dim_range(0, d_ + 1)),
                              problem_.w);
      case ConvolutionKind::DataGradient: break;
    }
    // [batch, positions..., group, window..., channel], and then the window last, for Fold.
    const Value windows = ir::sum(spread_y(a) * spread_w(b), {d_ + 2});
    const Value ordered =
        ir::permute(windows, joined<Dims>({ir::dim_range(0, d_ + 2), Dims{2 * d_ + 2},
                                           ir::dim_range(d_ + 2, 2 * d_ + 2)}));
    return channels_first(
        a.builder().apply(Primitive::Fold, {ordered},
                          {ir::dim_range(1, d_ + 1), problem_.stride, problem_.dilation,
                           problem_.padding, spatial_sizes(problem_.x)}),
        problem_.x);
  }

 private:
  Value channels_last(Value value) const {
    return ir::permute(value, Layout::channels_last(d_ + 2).order);
  }

  Value channels_first(Value value, const Shape& shape) const {
    const auto stored = joined<Shape>({Dims{shape[0]}, spatial_sizes(shape), Dims{shape[1]}});
    return ir::permute(ir::reshape(value, stored),
                       joined<Dims>({Dims{0, d_ + 1}, ir::dim_range(1, d_ + 1)}));
  }

  Value spread_x(Value x) const {
    const Value grouped =
        ir::reshape(channels_last(x), joined<Shape>({Dims{problem_.x[0]}, spatial_sizes(problem_.x),
                                                     Dims{problem_.groups, 1, problem_.w[1]}}));
    const Value windows =
        x.builder().apply(Primitive::Unfold, {grouped},
                          {ir::dim_range(1, d_ + 1), window_, problem_.stride, problem_.dilation,
                           problem_.padding, positions_, Number(0.0)});
    return ir::permute(windows, joined<Dims>({ir::dim_range(0, d_ + 3),
                                              ir::dim_range(d_ + 4, 2 * d_ + 4), Dims{d_ + 3}}));
  }

  Value spread_w(Value w) const {
    return ir::reshape(channels_last(w),
                       joined<Shape>({group_outputs_, window_, Dims{problem_.w[1]}}));
  }

  Value spread_y(Value y) const {
    const Value grouped = ir::reshape(
        channels_last(y), joined<Shape>({Dims{problem_.y[0]}, positions_, group_outputs_}));
    return ir::unsqueeze(grouped, ir::dim_range(d_ + 3, 2 * d_ + 4));
  }

  kernels::ConvolutionProblem problem_;
  std::size_t d_;  // Spatial dimensions.
  Dims positions_;
  Dims window_;
  Dims group_outputs_;
};

}  // namespace

ir::Graph lower_unsupported_calls(const ir::Graph& graph, const ir::Signature& signature,
                                  Backend& backend) {
  const auto is_supported = [&](const ir::Node& node, DType dtype) {
    if (node.is(Primitive::Matmul)) {
      // Untimed: the operands' layouts, and so the problem that will run, are not known yet.
      auto problem = matmul_problem(graph, node, signature);
      problem.dtype = dtype;
      problem.wide_result = false;
      return backend.plan_matmul(problem, /*tune=*/false) != nullptr;
    }
    auto problem = convolution_problem(graph, node, signature);
    problem.dtype = dtype;
    return backend.plan_convolution(problem, signature.repeated && backend.target().gpu) != nullptr;
  };

  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node,
                     std::span<const Value> inputs) -> std::vector<Value> {
                   const bool loops = prefers_loops(graph, node);
                   if (!is_product(node) || (!loops && is_supported(node, inputs[0].dtype()))) {
                     return copy_node(builder, node, inputs);
                   }
                   const DType dtype = inputs[0].dtype();
                   const std::vector<Value> wide = {ir::widen(inputs[0]), ir::widen(inputs[1])};
                   Value result;
                   if (!loops && is_half(dtype) && is_supported(node, DType::Float32)) {
                     result = copy_node(builder, node, wide)[0];
                   } else if (node.is(Primitive::Matmul)) {
                     result = matmul_as_loops(wide[0], wide[1]);
                   } else {
                     result = ConvolutionLoops(convolution_problem(graph, node, signature))
                                  .compute(wide[0], wide[1]);
                   }
                   return {ir::convert(result, dtype)};
                 });
}

}  // namespace weft::compiler
