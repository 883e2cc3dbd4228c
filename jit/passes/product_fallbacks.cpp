#include "jit/passes/product_fallbacks.h"

#include <algorithm>

#include "jit/passes/rewrite.h"
#include "kernels/products.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Extents;
using ir::Primitive;
using ir::Value;

template <typename List>
List joined(std::initializer_list<List> parts) {
  List list;
  for (const List& part : parts) {
    for (const auto entry : part) list.push_back(entry);
  }
  return list;
}

Extents spatial_sizes(const Extents& shape) { return Extents(std::span(shape).subspan(2)); }

Value matmul_as_loops(Value a, Value b) {
  const auto rank = static_cast<std::int64_t>(a.type().rank());
  return ir::sum(ir::unsqueeze(a, {rank}) * ir::unsqueeze(b, {rank - 2}), {rank - 1});
}

// Whether loops serve a matmul better than a library would.
bool prefers_loops(const ir::Graph& graph, const ir::Node& node) {
  // A GEMM packs its second operand first, which for this few rows takes longer than the products.
  // Loops read it where it lies, once from memory and then from the cache for each further row. A
  // lone matrix is left to the call, which may keep it packed.
  constexpr std::int64_t kMaxBatchedRows = 4;

  if (!node.is(Primitive::Matmul)) return false;
  const Extents& first = graph.type(node.inputs[0]).shape;
  const ir::Size rows = first[first.size() - 2];
  const bool has_vector = rows.is(1) || graph.type(node.inputs[1]).shape.back().is(1);
  if (has_vector && may_exceed(first.back(), kernels::kMostVectorTerms)) return true;
  return !same(first.numel(), rows * first.back()) && likely_at_most(rows, kMaxBatchedRows);
}

// All three convolutions are sums of products over one space,
//   [batch, output positions..., group, output channel, window..., input channel],
// which walks each operand in its channels-last order.
class ConvolutionLoops {
 public:
  ConvolutionLoops(const ir::Graph& graph, const ir::Node& node)
      : node_(node),
        x_(shape_of(graph, node.is(Primitive::Convolution) ? 0
                           : is_of_weights()               ? 1
                                                           : kResult)),
        w_(shape_of(graph, is_of_weights() ? kResult : 1)),
        y_(shape_of(graph, node.is(Primitive::Convolution) ? kResult : 0)),
        d_(x_.size() - 2),
        groups_(node.attribute<std::int64_t>("groups")),
        positions_(spatial_sizes(y_)),
        window_(spatial_sizes(w_)),
        group_outputs_{groups_, w_[0] / groups_} {}

  Value compute(Value a, Value b) const {
    if (node_.is(Primitive::Convolution)) {
      return channels_first(ir::sum(spread_x(a) * spread_w(b), ir::dim_range(d_ + 3, 2 * d_ + 4)),
                            y_);
    }
    if (is_of_weights()) {
      return channels_first(ir::sum(spread_y(a) * spread_x(b), ir::dim_range(0, d_ + 1)), w_);
    }
    // [batch, positions..., group, window..., channel], and then the window last, for Fold.
    const Value windows = ir::sum(spread_y(a) * spread_w(b), {d_ + 2});
    const Value ordered =
        ir::permute(windows, joined<Dims>({ir::dim_range(0, d_ + 2), Dims{2 * d_ + 2},
                                           ir::dim_range(d_ + 2, 2 * d_ + 2)}));
    return channels_first(
        a.builder().apply(Primitive::Fold, {ordered},
                          {ir::dim_range(1, d_ + 1), option("stride"), option("dilation"),
                           option("padding"), spatial_sizes(x_)}),
        x_);
  }

 private:
  static constexpr int kResult = -1;

  bool is_of_weights() const { return node_.is(Primitive::ConvolutionWeightGradient); }
  Extents shape_of(const ir::Graph& graph, int operand) const {
    return graph.type(operand == kResult ? node_.outputs[0] : node_.inputs[operand]).shape;
  }
  const Dims& option(const char* name) const { return node_.attribute<Dims>(name); }

  Value channels_last(Value value) const {
    return ir::permute(value, Layout::channels_last(d_ + 2).order);
  }

  Value channels_first(Value value, const Extents& shape) const {
    const auto stored = joined<Extents>({{shape[0]}, spatial_sizes(shape), {shape[1]}});
    return ir::permute(ir::reshape(value, stored),
                       joined<Dims>({Dims{0, d_ + 1}, ir::dim_range(1, d_ + 1)}));
  }

  Value spread_x(Value x) const {
    const Value grouped = ir::reshape(
        channels_last(x), joined<Extents>({{x_[0]}, spatial_sizes(x_), {groups_, 1, w_[1]}}));
    const Value windows = x.builder().apply(
        Primitive::Unfold, {grouped},
        {ir::dim_range(1, d_ + 1), Dims(window_.pinned().to_vector()), option("stride"),
         option("dilation"), option("padding"), positions_, Number(0.0)});
    return ir::permute(windows, joined<Dims>({ir::dim_range(0, d_ + 3),
                                              ir::dim_range(d_ + 4, 2 * d_ + 4), Dims{d_ + 3}}));
  }

  Value spread_w(Value w) const {
    return ir::reshape(channels_last(w), joined<Extents>({group_outputs_, window_, {w_[1]}}));
  }

  Value spread_y(Value y) const {
    const Value grouped =
        ir::reshape(channels_last(y), joined<Extents>({{y_[0]}, positions_, group_outputs_}));
    return ir::unsqueeze(grouped, ir::dim_range(d_ + 3, 2 * d_ + 4));
  }

  const ir::Node& node_;
  Extents x_;
  Extents w_;
  Extents y_;
  std::size_t d_;  // Spatial dimensions.
  std::int64_t groups_;
  Extents positions_;
  Extents window_;
  Extents group_outputs_;
};

Value fallback(const ir::Graph& graph, const Claims& claims, const ir::Node& node, Value a, Value b,
               bool loops) {
  const std::vector<Value> wide = {ir::widen(a), ir::widen(b)};
  if (!loops && is_half(a.dtype()) && claims.takes(graph, node, DType::Float32)) {
    return copy_node(a.builder(), node, wide)[0];
  }
  return node.is(Primitive::Matmul) ? matmul_as_loops(wide[0], wide[1])
                                    : ConvolutionLoops(graph, node).compute(wide[0], wide[1]);
}

}  // namespace

ir::Graph expand_unclaimed_products(const ir::Graph& graph, const Claims& claims) {
  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node,
                     std::span<const Value> inputs) -> std::vector<Value> {
                   const bool loops = prefers_loops(graph, node);
                   if (!is_product(node) || (!loops && claims.takes(graph, node))) {
                     return copy_node(builder, node, inputs);
                   }
                   return {ir::convert(fallback(graph, claims, node, inputs[0], inputs[1], loops),
                                       inputs[0].dtype())};
                 });
}

}  // namespace weft::compiler
