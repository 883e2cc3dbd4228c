#include "jit/passes/layouts.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"
#include "jit/passes/view_layouts.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

struct Preference {
  std::optional<Layout> layout;
  // Comes from a convolution or an explicit request, and so outranks an input's accident.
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

// Windows go outermost, so that a pool keeps the innermost dimension of its input.
Layout with_windows(const Layout& layout, std::size_t rank) {
  Layout result{ir::dim_range(layout.order.size(), rank)};
  for (const std::int64_t dim : layout.order) result.order.push_back(dim);
  return result;
}

Layout transposed_matrices(std::size_t rank) {
  Layout layout = Layout::row_major(rank);
  std::swap(layout.order[rank - 2], layout.order[rank - 1]);
  return layout;
}

// A library takes matrices either way round, but the batch must be outermost. A copy that has to
// be made for that keeps what is innermost.
Layout matrix_layout(const Shape& shape, const Layout& wanted) {
  const Layout transposed = transposed_matrices(shape.size());
  const bool by_column = wanted.order.back() == transposed.order.back();
  if (is_transposed_matrix(shape, wanted)) return wanted;
  return by_column && is_transposed_matrix(shape, transposed) ? transposed
                                                              : Layout::row_major(shape.size());
}

class LayoutSolver {
 public:
  LayoutSolver(const ir::Graph& graph, const ir::Signature& signature)
      : graph_(graph), preferences_(graph.value_count()), wishes_(graph.value_count()) {
    for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
      preferences_[graph.inputs()[i]].layout = signature.inputs[i].value_or(Layout{});
    }
    for (const ir::Update& update : signature.updates) {
      wishes_[graph.outputs()[update.output]] = signature.inputs[update.input];
    }
  }

  std::vector<Layout> solve() && {
    for (const ir::Node& node : graph_.nodes()) set(node, from_operands(node));
    for (const ir::Node& node : std::views::reverse(graph_.nodes())) pass_wish_to_operands(node);
    for (const ir::Node& node : graph_.nodes()) settle(node);
    std::vector<Layout> layouts;
    layouts.reserve(preferences_.size());
    for (Preference& preference : preferences_) layouts.push_back(std::move(*preference.layout));
    return layouts;
  }

 private:
  void set(const ir::Node& node, const Preference& preference) {
    for (const ValueId output : node.outputs) preferences_[output] = preference;
  }

  Preference from_operands(const ir::Node& node) const {
    const Primitive primitive = *node.op->primitive;
    const std::size_t rank = graph_.type(node.outputs[0]).rank();
    if (ir::is_convolution(primitive)) return {Layout::channels_last(rank), true};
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
      const Shape& shape = graph_.type(node.inputs[1]).shape;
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
    switch (*node.op->primitive) {
      case Primitive::Reshape:
      case Primitive::Permute: return result_layout_of_view(graph_, node, layout);
      case Primitive::Slice:
      case Primitive::UpdateSlice:
      case Primitive::Scatter:
      case Primitive::ScatterAdd:
      case Primitive::CumulativeSum:
      case Primitive::CumulativeProduct: return layout;
      case Primitive::Broadcast:
        // A row-major operand, such as any vector, says nothing about the new dimensions.
        if (same_bytes(operand.shape, layout, Layout::row_major(rank))) return std::nullopt;
        return layout;
      case Primitive::Gather:
        // What is contiguous and is not gathered along, such as an image's channels, stays so.
        if (layout.order.back() == node.attribute<std::int64_t>("dim")) return std::nullopt;
        return layout;
      case Primitive::Unfold: return with_windows(layout, rank);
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
    const ValueId result = node.outputs[0];
    const auto& layout =
        preferences_[result].layout ? preferences_[result].layout : wishes_[result];
    if (!layout) return;
    const Primitive primitive = *node.op->primitive;
    if (ir::is_elementwise(primitive) || ir::is_convolution(primitive) ||
        ir::is_collective(primitive) || primitive == Primitive::WithLayout) {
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
    const Shape& shape = graph_.type(result).shape;
    std::optional<Layout> layout = wishes_[result] ? wishes_[result] : from_operands(node).layout;
    if (!layout) layout = Layout::row_major(shape.size());
    set(node, {node.is(Primitive::Matmul) ? matrix_layout(shape, *layout) : *layout});
  }

  const ir::Graph& graph_;
  std::vector<Preference> preferences_;
  std::vector<std::optional<Layout>> wishes_;
};

// Copies the graph, adding the WithLayout nodes. Those of an output come right after its producer.
class Pinner {
 public:
  Pinner(const ir::Graph& graph, const ir::Signature& signature, Backend& backend,
         std::vector<Layout> layouts)
      : graph_(graph),
        signature_(signature),
        backend_(backend),
        old_layouts_(std::move(layouts)),
        renamed_(graph.value_count()),
        outputs_(graph.outputs().size()),
        outputs_of_(graph.value_count()),
        updated_layouts_(graph.outputs().size()) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) outputs_of_[graph.outputs()[i]].push_back(i);
    for (const ir::Update& update : signature.updates) {
      updated_layouts_[update.output] = signature.inputs[update.input];
    }
  }

  LaidOutGraph run() && {
    for (const ValueId input : graph_.inputs()) define(input, builder_.input(graph_.type(input)));
    builder_.set_origin("copy");
    for (const ValueId input : graph_.inputs()) pin_outputs(input);
    for (const ir::Node& node : graph_.nodes()) {
      builder_.set_origin(node.origin);
      std::vector<ir::Value> inputs;
      inputs.reserve(node.inputs.size());
      const bool halves = reads_halves(node);
      for (const ValueId input : node.inputs) {
        inputs.push_back(halves ? widened_operand(node, input) : operand(node, input));
      }
      if (ir::is_scatter(*node.op->primitive))
        inputs[0] = pin(inputs[0], old_layouts_[node.outputs[0]]);
      const std::vector<ir::Value> results = copy_node(builder_, node, inputs);
      for (std::size_t i = 0; i < results.size(); ++i) define(node.outputs[i], results[i]);
      for (const ValueId output : node.outputs) pin_outputs(output);
    }
    return {std::move(builder_).finish(outputs_), std::move(layouts_)};
  }

 private:
  void define(ValueId old, ir::Value value) {
    renamed_[old] = value;
    layouts_.push_back(old_layouts_[old]);
  }

  ir::Value pin(ir::Value value, const Layout& layout) {
    layouts_.push_back(layout);
    return builder_.apply(Primitive::WithLayout, {value}, {layout.order});
  }

  // Calls that share an operand share its copy, too.
  ir::Value operand(const ir::Node& node, ValueId input) {
    if (!is_library_call(node)) return renamed_[input];
    const Shape& shape = graph_.type(input).shape;
    const bool matrix = node.is(Primitive::Matmul);
    ir::Value& pinned = pinned_operands_[{input, matrix}];
    if (!pinned) {
      pinned = pin(renamed_[input], matrix ? matrix_layout(shape, old_layouts_[input])
                                           : Layout::channels_last(shape.size()));
    }
    return pinned;
  }

  bool reads_halves(const ir::Node& node) const {
    return half_operands(graph_, node) &&
           backend_.plan_matmul(matmul_problem(graph_, node, signature_), /*tune=*/false);
  }

  ir::Value widened_operand(const ir::Node& node, ValueId input) {
    const ir::Value half = operand(node, graph_.producer(input)->inputs[0]);
    layouts_.push_back(Layout(layouts_[half.id()]));
    return ir::widen(half);
  }

  void pin_outputs(ValueId value) {
    for (const std::size_t output : outputs_of_[value]) {
      const std::optional<Layout>& updated = updated_layouts_[output];
      outputs_[output] = updated ? pin(pin(renamed_[value], *updated), *updated)
                                 : pin(renamed_[value], old_layouts_[value]);
    }
  }

  const ir::Graph& graph_;
  const ir::Signature& signature_;
  Backend& backend_;
  std::vector<Layout> old_layouts_;
  ir::Builder builder_;
  std::vector<Layout> layouts_;
  std::vector<ir::Value> renamed_;
  std::vector<ir::Value> outputs_;
  std::vector<std::vector<std::size_t>> outputs_of_;
  std::vector<std::optional<Layout>> updated_layouts_;
  std::map<std::pair<ValueId, bool>, ir::Value> pinned_operands_;
};

}  // namespace

bool is_transposed_matrix(const Shape& shape, const Layout& layout) {
  return !same_bytes(shape, layout, Layout::row_major(shape.size())) &&
         same_bytes(shape, layout, transposed_matrices(shape.size()));
}

LaidOutGraph assign_layouts(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend) {
  return Pinner(graph, signature, backend, LayoutSolver(graph, signature).solve()).run();
}

}  // namespace weft::compiler
