#include "jit/passes/aligned_products.h"

#include <map>

#include "jit/passes/rewrite.h"
#include "runtime/base/arithmetic.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::Value;

// On an H100 a misaligned bfloat16 matmul runs at 100 to 165 TFLOP/s and an aligned one at 650. So
// alignment saves the time that copying an element takes in this many operations,
constexpr std::int64_t kFlopsPerCopiedElement = 256;
// and the time of two more launches in this many.
constexpr std::int64_t kFewestFlops = std::int64_t{1} << 30;

const ir::Node* producer_of(Value value) { return value.builder().graph().producer(value.id()); }

// The value itself, or what it widens.
Value unwidened(Value value) {
  const ir::Node* node = producer_of(value);
  const bool widens = node != nullptr && widens_half(value.builder().graph(), *node);
  return widens ? Value(value.builder(), node->inputs[0]) : value;
}

// The dimension that is likely to be innermost in memory.
std::int64_t innermost_of(Value value) {
  value = unwidened(value);
  const ir::Node* node = producer_of(value);
  if (node == nullptr || !node->is(Primitive::Permute)) return std::ssize(value.shape()) - 1;
  const Dims& dims = node->attribute<Dims>("dims");
  return std::ranges::find(dims, innermost_of({value.builder(), node->inputs[0]})) - dims.begin();
}

DType stored_dtype(Value value) {
  value = unwidened(value);
  const ir::Node* node = producer_of(value);
  const bool permutes = node != nullptr && node->is(Primitive::Permute);
  return permutes ? stored_dtype({value.builder(), node->inputs[0]}) : value.dtype();
}

// One dimension of a matmul, as its first operand, its second and its result number it.
struct Side {
  std::array<std::int64_t, 3> dims;
};
constexpr std::int64_t kAbsent = -1;

// The sides along which some tensor of the product is consecutive.
std::vector<Side> inner_sides(std::span<const Value> inputs) {
  const std::int64_t column = std::ssize(inputs[0].shape()) - 1;
  const std::int64_t row = column - 1;
  std::vector<Side> sides = {{{kAbsent, column, column}}};
  const bool transposed = innermost_of(inputs[0]) == row;
  if (transposed) sides.push_back({{row, kAbsent, row}});
  if (!transposed || innermost_of(inputs[1]) == row) sides.push_back({{column, row, kAbsent}});
  return sides;
}

class Aligner {
 public:
  Aligner(const ir::Graph& graph, const Target& target, const Claims& claims)
      : graph_(graph), target_(target), claims_(claims) {}

  std::vector<Value> operator()(ir::Builder& builder, const ir::Node& node,
                                std::span<const Value> inputs) {
    if (!node.is(Primitive::Matmul) || claims_.kind_of(node) == nullptr)
      return copy_node(builder, node, inputs);
    const ir::Extents& shape = graph_.type(node.outputs[0]).shape;
    std::vector operands(inputs.begin(), inputs.end());
    ir::Extents padded_shape = shape;
    for (const auto& [side, length] : paddings(node, inputs)) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (side.dims[i] != kAbsent) operands[i] = padded(operands[i], side.dims[i], length);
      }
      if (side.dims[2] != kAbsent) padded_shape[side.dims[2]] = length;
    }
    Value result = copy_node(builder, node, operands)[0];
    for (std::int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      if (!same(shape[dim], padded_shape[dim])) result = ir::ops::slice(result, dim, 0, shape[dim]);
    }
    return {result};
  }

 private:
  // Each side that is worth padding, with its new length.
  std::vector<std::pair<Side, std::int64_t>> paddings(const ir::Node& node,
                                                      std::span<const Value> inputs) const {
    const CallSite site = claims_.site_of(graph_, node);
    const DType dtype = stored_dtype(inputs[0]);
    if (!is_half(dtype) && !site.allow_tf32) return {};  // Only tensor cores need it.
    const std::int64_t unit =
        target_.product_alignment / static_cast<std::int64_t>(element_size(dtype));
    std::vector<std::pair<Side, std::int64_t>> found;
    for (const Side& side : inner_sides(inputs)) {
      const std::size_t first = side.dims[0] == kAbsent ? 1 : 0;
      const Size length = inputs[first].shape()[side.dims[first]];
      if (!length.is_constant() || is_multiple(length, unit) || length.is(1)) continue;
      Size copied = 0;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (side.dims[i] != kAbsent) copied += inputs[i].shape().numel();
      }
      if (likely_less(kFlopsPerCopiedElement * copied + kFewestFlops, site.flops)) {
        found.emplace_back(side, round_up(length.sample(), unit));
      }
    }
    return found;
  }

  // A transposed or widened operand stays so, since the call reads it in place.
  Value padded(Value value, std::int64_t dim, std::int64_t length) {
    ir::Builder& builder = value.builder();
    const ir::Node* producer = producer_of(value);
    if (producer != nullptr &&
        (producer->is(Primitive::Permute) || widens_half(builder.graph(), *producer))) {
      const ir::Node view = *producer;  // The builder's nodes move as it grows.
      const Value source =
          padded({builder, view.inputs[0]},
                 view.is(Primitive::Permute) ? view.attribute<Dims>("dims")[dim] : dim, length);
      return copy_node(builder, view, {&source, 1})[0];
    }
    Value& copy = copies_[{value.id(), dim, length}];
    if (!copy) {
      ir::Type type = value.type();
      type.shape[dim] = length;
      copy = ir::ops::update_slice(constant(builder, 0, type), value, dim, 0);
    }
    return copy;
  }

  const ir::Graph& graph_;
  const Target& target_;
  const Claims& claims_;
  std::map<std::tuple<ir::ValueId, std::int64_t, std::int64_t>, Value> copies_;
};

}  // namespace

ir::Graph align_products(ir::Graph graph, const Target& target, const Claims& claims) {
  if (target.product_alignment == 0) return graph;
  Aligner aligner(graph, target, claims);
  return rewrite(graph, std::ref(aligner));
}

}  // namespace weft::compiler
