#include "jit/fusion/iteration.h"

#include <algorithm>

#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;

// Covers the 3x3 and 4x4 windows of pools, at a cost in code that stays small.
constexpr std::int64_t kMaxUnrolledTerms = 16;
// With fewer results than this, the terms are the better axis to vectorise.
constexpr std::int64_t kMinUnrolledResults = 64;

}  // namespace

bool Domain::reduces() const { return std::ranges::count(reduced, true) > 0; }

Domain Domain::kept() const {
  Domain result;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (!reduced[axis]) result.extents.push_back(extents[axis]);
  }
  result.reduced.resize(result.extents.size());
  return result;
}

Dims Iteration::axis_dims() const {
  Dims dims;
  for (const std::int64_t dim : layout.order) {
    if (!shape[dim].is(1)) dims.push_back(dim);
  }
  return dims;
}

Domain Iteration::domain() const {
  Domain result;
  for (const std::int64_t dim : axis_dims()) {
    result.extents.push_back(shape[dim]);
    result.reduced.push_back(std::ranges::binary_search(reduced, dim));
  }
  return result;
}

bool is_view(const ir::Node& node) {
  const Primitive primitive = node.primitive();
  return primitive >= Primitive::Broadcast && primitive <= Primitive::WithLayout &&
         primitive != Primitive::UpdateSlice;
}

bool is_reduction(const ir::Node& node) {
  return node.primitive() >= Primitive::ReduceSum && node.primitive() <= Primitive::Fold;
}

Iteration terms_of(const LaidOutGraph& laid_out, const ir::Node& node) {
  const ir::Extents& operand = laid_out.graph.type(node.inputs[0]).shape;
  if (!node.is(Primitive::Fold)) {
    return {operand, node.attribute<Dims>("dims"), laid_out.layouts[node.inputs[0]]};
  }
  const ir::Type& result = laid_out.graph.type(node.outputs[0]);
  const Dims windows = ir::dim_range(result.rank(), operand.size());
  Iteration terms{result.shape, windows, {windows}};
  for (const std::int64_t dim : laid_out.layouts[node.outputs[0]].order) {
    terms.layout.order.push_back(dim);
  }
  for (std::size_t j = 0; j < windows.size(); ++j) {
    // Without dilation, only one in `stride` of a window's positions can fall on a given element.
    const bool dense = node.attribute<Dims>("dilation")[j] == 1;
    terms.shape.push_back(
        divide_up(operand[windows[j]], dense ? node.attribute<Dims>("stride")[j] : 1));
  }
  return terms;
}

bool is_unrolled(const LaidOutGraph& laid_out, const ir::Node& node) {
  if (node.is(Primitive::Moments)) return false;
  const Iteration terms = terms_of(laid_out, node);
  const ir::Size results = laid_out.graph.type(node.outputs[0]).shape.numel();
  return (node.is(Primitive::Fold) || likely_at_most(kMinUnrolledResults, results)) &&
         small_value(ir::count_over(terms.shape, terms.reduced), kMaxUnrolledTerms);
}

bool writes_in_part(const Aliases& aliases, const ir::Node& node) {
  const ir::ValueId value = node.outputs[0];
  return aliases.is_piece[value] || (aliases.overwrites[value] && !node.is(Primitive::WithLayout));
}

Iteration iteration_of(const LaidOutGraph& laid_out, const Aliases& aliases, ir::ValueId value) {
  const ir::Node& node = *laid_out.graph.producer(value);
  if (is_reduction(node) && !is_unrolled(laid_out, node)) return terms_of(laid_out, node);
  const ir::ValueId written = writes_in_part(aliases, node) ? node.inputs[1] : value;
  Iteration iteration{laid_out.graph.type(written).shape, {}, laid_out.layouts[value]};
  if (ir::is_ordered(node.primitive())) {
    iteration.reduced = {node.attribute<std::int64_t>("dim")};
    Dims& order = iteration.layout.order;
    auto* const place = std::ranges::find(order, iteration.reduced[0]);
    std::rotate(order.begin(), place, place + 1);
  }
  return iteration;
}

}  // namespace weft::compiler
