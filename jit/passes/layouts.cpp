#include "jit/passes/layouts.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "jit/passes/view_layouts.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

struct Preference {
  std::optional<Layout> layout;
  // Comes from a call or an explicit request, and so outranks an input's accident.
  bool firm = false;
};

// `layout` without `dims`, renumbered.
Layout without(const Layout& layout, const Dims& dims) {
  Layout result;
  for (const std::int64_t dim : layout.order) {
    const auto* place = std::ranges::lower_bound(dims, dim);
    if (place == dims.end() || *place != dim) result.order.push_back(dim - (place - dims.begin()));
  }
  return result;
}

// Windows go outermost, so that a pool keeps the innermost dimension of its input. But where they
// lie far apart along that dimension, their own cells are what is consecutive.
Layout with_windows(const Layout& layout, const ir::Node& unfold, std::size_t rank) {
  constexpr std::int64_t kMinFarStride = 5;
  const auto& dims = unfold.attribute<Dims>("dims");
  const bool far_apart = !dims.empty() && dims.back() == layout.order.back() &&
                         unfold.attribute<Dims>("dilation").back() == 1 &&
                         std::min(unfold.attribute<Dims>("stride").back(),
                                  unfold.attribute<Dims>("window").back()) >= kMinFarStride;
  Dims order = ir::dim_range(layout.order.size(), rank);
  order = far_apart ? ir::ops::joined(layout.order, order) : ir::ops::joined(order, layout.order);
  return {order};
}

// A dimension of size 1 could be anywhere in a layout. One that grows goes beside its neighbour, so
// that merging the two, as a repeat does, moves no bytes.
Layout with_grown_dims(const Layout& layout, const ir::Extents& from, const ir::Extents& to) {
  std::vector<std::int64_t> order = layout.order.to_vector();
  const std::int64_t rank = std::ssize(order);
  for (std::int64_t dim = 1; dim < rank; ++dim) {
    if (!from[dim].is(1) || to[dim].is(1)) continue;
    const bool has_next = dim + 1 < rank && !from[dim + 1].is(1);
    if (!has_next && from[dim - 1].is(1)) continue;
    std::erase(order, dim);
    order.insert(
        has_next ? std::ranges::find(order, dim + 1) : std::ranges::find(order, dim - 1) + 1, dim);
  }
  return {order};
}

class LayoutSolver {
 public:
  LayoutSolver(const ir::Graph& graph, const ir::Signature& signature, const Claims& claims)
      : graph_(graph),
        claims_(claims),
        preferences_(graph.value_count()),
        wishes_(graph.value_count()) {
    for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
      preferences_[graph.inputs()[i]].layout = signature.inputs[i].value_or(Layout{});
    }
    for (const ir::Update& update : signature.updates) {
      wishes_[graph.outputs()[update.output]] = signature.inputs[update.input];
    }
  }

  std::vector<Layout> solve() && {
    for (const ir::Node& node : graph_.nodes()) {
      const kernels::CallKind* kind = kind_of(node);
      kind != nullptr ? prefer_declared(node, kind->results) : set(node, from_operands(node));
    }
    for (const ir::Node& node : std::views::reverse(graph_.nodes())) pass_wish_to_operands(node);
    for (const ir::Node& node : graph_.nodes()) {
      const kernels::CallKind* kind = kind_of(node);
      kind != nullptr ? settle_call(node, kind->results) : settle(node);
    }
    std::vector<Layout> layouts;
    layouts.reserve(preferences_.size());
    for (Preference& preference : preferences_) layouts.push_back(std::move(*preference.layout));
    return layouts;
  }

 private:
  // A loop is like a call whose tensors are all row-major.
  const kernels::CallKind* kind_of(const ir::Node& node) const {
    return node.is(Primitive::Loop) ? &row_major_ : claims_.kind_of(node);
  }

  void set(const ir::Node& node, const Preference& preference) {
    for (const ValueId output : node.outputs) preferences_[output] = preference;
  }

  void prefer_declared(const ir::Node& call, const kernels::Storage& storage) {
    if (!is_dense(storage)) return;
    for (const ValueId output : call.outputs) {
      preferences_[output] = {plain_layout(storage, graph_.type(output).rank(), {}), true};
    }
  }

  Preference from_operands(const ir::Node& node) const {
    const Primitive primitive = node.primitive();
    const std::size_t rank = graph_.type(node.outputs[0]).rank();

    if (ir::is_collective(primitive)) return {Layout::row_major(rank)};
    if (primitive == Primitive::WithLayout) return {Layout{node.attribute<Dims>("order")}, true};
    if (ir::is_elementwise(primitive)) {
      Preference best;
      for (const ValueId input : node.inputs) {
        if (!best.layout || (preferences_[input].firm && !best.firm)) best = preferences_[input];
      }
      return best;
    }
    if (primitive == Primitive::UpdateSlice && !preferences_[node.inputs[0]].layout) {
      // A concatenation or a padding is laid out as its parts are, if that says anything.
      const Preference& part = preferences_[node.inputs[1]];
      const ir::Extents& shape = graph_.type(node.inputs[1]).shape;
      if (part.layout && !same_bytes(shape, *part.layout, Layout::row_major(rank))) return part;
    }
    if (node.inputs.empty()) return {};
    // A scatter into zeros, such as a gather's gradient, follows its updates.
    const bool into_blank = ir::is_scatter(primitive) && !preferences_[node.inputs[0]].layout;
    const Preference& source = preferences_[node.inputs[into_blank ? 2 : 0]];
    if (!source.layout) return {};
    std::optional<Layout> layout = through(node, *source.layout);
    return {layout, layout && source.firm && primitive != Primitive::Broadcast};
  }

  // The layout that follows from that of the node's first operand.
  std::optional<Layout> through(const ir::Node& node, const Layout& layout) const {
    const ir::Type& operand = graph_.type(node.inputs[0]);
    const std::size_t rank = graph_.type(node.outputs[0]).rank();
    switch (node.primitive()) {
      case Primitive::Reshape:
      case Primitive::Permute: return result_layout_of_view(graph_, node, layout);
      case Primitive::Slice:
      case Primitive::UpdateSlice:
      case Primitive::Scatter:
      case Primitive::ScatterAdd:
      case Primitive::ScatterMax:
      case Primitive::ScatterProduct:
      case Primitive::ScatterDistinct:
      case Primitive::CumulativeSum:
      case Primitive::CumulativeProduct: return layout;
      case Primitive::Broadcast:
        // A row-major operand, such as any vector, says nothing about the new dimensions.
        if (same_bytes(operand.shape, layout, Layout::row_major(rank))) return std::nullopt;
        return with_grown_dims(layout, operand.shape, graph_.type(node.outputs[0]).shape);
      case Primitive::Gather:
        // What is contiguous and is not gathered along, such as an image's channels, stays so.
        if (layout.order.back() == node.attribute<std::int64_t>("dim")) return std::nullopt;
        return layout;
      case Primitive::Unfold: return with_windows(layout, node, rank);
      case Primitive::Fold: return without(layout, ir::dim_range(rank, operand.rank()));
      case Primitive::ReduceSum:
      case Primitive::ReduceMax:
      case Primitive::ReduceMin:
      case Primitive::ReduceProduct:
      case Primitive::Moments: return without(layout, node.attribute<Dims>("dims"));
      default: return std::nullopt;
    }
  }

  void wish(ValueId value, std::optional<Layout> layout) {
    if (!wishes_[value]) wishes_[value] = std::move(layout);
  }

  void pass_wish_to_operands(const ir::Node& node) {
    if (const kernels::CallKind* kind = kind_of(node)) {
      for (const ValueId input : node.inputs) {
        // A call that takes strides has no wish, except that a reshape should not need a copy. So
        // attention's heads are written side by side for the projection that merges them.
        const ir::Node* source = graph_.producer(input);
        if (!is_dense(kind->operands) && (source == nullptr || !source->is(Primitive::Reshape)))
          continue;
        const std::size_t rank = graph_.type(input).rank();
        wish(input, plain_layout(kind->operands, rank, Layout::row_major(rank)));
      }
      return;
    }
    const ValueId result = node.outputs[0];
    const auto& layout =
        preferences_[result].layout ? preferences_[result].layout : wishes_[result];
    if (!layout) return;
    const Primitive primitive = node.primitive();
    if (ir::is_elementwise(primitive) || ir::is_collective(primitive) ||
        primitive == Primitive::WithLayout) {
      for (const ValueId input : node.inputs) wish(input, layout);
    } else if (primitive == Primitive::UpdateSlice) {
      wish(node.inputs[0], layout);
      wish(node.inputs[1], layout);
    } else if (primitive == Primitive::Reshape || primitive == Primitive::Permute) {
      wish(node.inputs[0], operand_layout_of_view(graph_, node, *layout));
    }
  }

  void settle(const ir::Node& node) {
    const ValueId result = node.outputs[0];
    if (preferences_[result].layout) return;
    const std::optional<Layout> layout =
        wishes_[result] ? wishes_[result] : from_operands(node).layout;
    set(node, {layout.value_or(Layout::row_major(graph_.type(result).rank()))});
  }

  void settle_call(const ir::Node& call, const kernels::Storage& storage) {
    if (is_dense(storage)) return;
    for (const ValueId output : call.outputs) {
      const ir::Type& type = graph_.type(output);
      const Layout wanted = wishes_[output].value_or(Layout::row_major(type.rank()));
      const bool fits = takes(storage, dense_view(type, wanted));
      preferences_[output].layout = fits ? wanted : plain_layout(storage, type.rank(), wanted);
    }
  }

  const ir::Graph& graph_;
  const Claims& claims_;
  const kernels::CallKind row_major_;
  std::vector<Preference> preferences_;
  std::vector<std::optional<Layout>> wishes_;
};

}  // namespace

LaidOutGraph assign_layouts(ir::Graph graph, const ir::Signature& signature, const Claims& claims) {
  std::vector<Layout> layouts = LayoutSolver(graph, signature, claims).solve();
  return {std::move(graph), std::move(layouts)};
}

std::string to_string(const LaidOutGraph& laid_out) {
  std::string text = to_string(laid_out.graph);
  for (std::size_t value = 0; value < laid_out.layouts.size(); ++value) {
    const Dims& order = laid_out.layouts[value].order;
    if (!std::ranges::is_sorted(order))
      text += format_text("# %{} lies in the order {}\n", value, order);
  }
  return text;
}

}  // namespace weft::compiler
