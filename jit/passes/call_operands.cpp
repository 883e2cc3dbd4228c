#include "jit/passes/call_operands.h"

#include <algorithm>
#include <utility>

#include "jit/passes/view_layouts.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::ValueId;

// A value that would not be stored otherwise is stored whole for a slice that is at least this
// share of it, as each of attention's q, k and v is of their joint projection.
constexpr std::int64_t kSmallestShare = 4;

// What a call is asked to absorb of one operand.
struct Absorbs {
  bool views = false;
  bool widening = false;
};

class OperandBinder {
 public:
  OperandBinder(const LaidOutGraph& laid_out, const ir::Signature& signature,
                const kernels::Storage& storage)
      : laid_out_(laid_out), graph_(laid_out.graph), signature_(signature), storage_(storage) {}

  // The furthest value back that the call can read in the operand's place.
  std::pair<Stored, View> bind(ValueId operand, Absorbs absorbs) const {
    std::vector<const ir::Node*> chain = chain_behind(operand, absorbs);
    for (; absorbs.views; chain.pop_back()) {
      const ValueId base = chain.empty() ? operand : chain.back()->inputs[0];
      std::optional<View> view = dense_view(graph_.type(base), laid_out_.layouts[base]);
      for (std::size_t i = chain.size(); view && i-- > 0;) view = through(*chain[i], *view);
      const bool is_widened = chain.empty() && absorbs.widening && widens(graph_.producer(operand));
      if (view && !is_widened && takes(storage_, *view) && is_worth_storing(base, *view)) {
        return {{base, laid_out_.layouts[base]}, *std::move(view)};
      }
      if (chain.empty()) break;
    }
    if (absorbs.widening && widens(graph_.producer(operand))) {
      operand = graph_.producer(operand)->inputs[0];
    }
    const ir::Type& type = graph_.type(operand);
    const Layout layout = plain_layout(storage_, type.rank(), laid_out_.layouts[operand]);
    return {{operand, layout}, dense_view(type, layout)};
  }

 private:
  // Whether it converts to float32 from a narrower type of numbers, which is exact.
  bool widens(const ir::Node* node) const {
    if (node == nullptr || !node->is(Primitive::Convert)) return false;
    const DType from = graph_.type(node->inputs[0]).dtype;
    return graph_.type(node->outputs[0]).dtype == DType::Float32 && from != DType::Bool &&
           element_size(from) < element_size(DType::Float32);
  }

  // Nearest first.
  std::vector<const ir::Node*> chain_behind(ValueId value, Absorbs absorbs) const {
    std::vector<const ir::Node*> chain;
    for (const ir::Node* node = graph_.producer(value); node != nullptr;
         node = graph_.producer(node->inputs[0])) {
      const bool is_view = node->is(Primitive::Permute) || node->is(Primitive::Reshape) ||
                           node->is(Primitive::Broadcast) || node->is(Primitive::Slice);
      if (!is_view && !(absorbs.widening && widens(node))) break;
      chain.push_back(node);
    }
    return chain;
  }

  // The node's result, in the memory that holds `view` of its operand. It keeps the stored dtype.
  std::optional<View> through(const ir::Node& node, View view) const {
    const ir::Extents from = std::exchange(view.shape, graph_.type(node.outputs[0]).shape);
    const ir::Extents strides = view.strides;
    if (node.is(Primitive::Permute)) {
      const auto& dims = node.attribute<Dims>("dims");
      for (std::size_t dim = 0; dim < dims.size(); ++dim) view.strides[dim] = strides[dims[dim]];
    } else if (node.is(Primitive::Broadcast)) {
      for (std::size_t dim = 0; dim < from.size(); ++dim) {
        if (from[dim].is(1)) view.strides[dim] = 0;
      }
    } else if (node.is(Primitive::Reshape)) {
      const auto reshaped = reshaped_strides(from, strides, view.shape);
      if (!reshaped) return std::nullopt;
      view.strides = *reshaped;
    } else if (node.is(Primitive::Slice)) {
      const auto dim = node.attribute<std::int64_t>("dim");
      const auto step = node.attribute<std::int64_t>("step");
      const Size last = last_start(graph_, node, view.shape[dim]);
      if (const auto start = constant_start(graph_, node.inputs[1])) {
        view.offset += clamp(*start, 0, last) * strides[dim];
      } else if (const auto input = number_input(node.inputs[1])) {
        view.shifts.push_back({*input, last, strides[dim]});
      } else {
        return std::nullopt;
      }
      view.strides[dim] *= step;
    }
    return view;
  }

  std::optional<std::size_t> number_input(ValueId value) const {
    if (graph_.producer(value) != nullptr) return std::nullopt;
    const std::size_t input = std::ranges::find(graph_.inputs(), value) - graph_.inputs().begin();
    return signature_.inputs[input] ? std::nullopt : std::optional(input);
  }

  bool is_worth_storing(ValueId base, const View& view) const {
    const ir::Node* node = graph_.producer(base);
    return node == nullptr || is_opaque(*node) || node->is(Primitive::UpdateSlice) ||
           ir::is_scatter(node->primitive()) ||
           likely_at_most(graph_.type(base).shape.numel(), kSmallestShare * view.shape.numel());
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const ir::Signature& signature_;
  const kernels::Storage& storage_;
};

// The ways to bind a call, most absorbed first. Widening saves more than a view does. The last one
// absorbs nothing, which the back end is known to take.
std::vector<std::vector<Absorbs>> bindings_to_try(const kernels::CallKind& kind,
                                                  std::size_t count) {
  std::vector<std::vector<Absorbs>> ways;
  const auto add = [&](const auto& is_widened) {
    for (const bool views : {true, false}) {
      if (views && is_dense(kind.operands)) continue;
      std::vector<Absorbs>& way = ways.emplace_back();
      for (std::size_t i = 0; i < count; ++i) way.push_back({views, is_widened(i)});
    }
  };
  if (kind.widens_operands) {
    add([](std::size_t) { return true; });
    for (std::size_t only = count; only-- > 0;) add([only](std::size_t i) { return i == only; });
  }
  add([](std::size_t) { return false; });
  return ways;
}

}  // namespace

BoundCall bind_call(const LaidOutGraph& laid_out, const ir::Signature& signature,
                    const ir::Node& node, const Claims& claims, const ConstantOperands* constants) {
  const ir::Graph& graph = laid_out.graph;
  const CallSite dense = claims.site_of(graph, node);
  const kernels::CallKind& kind = *dense.kind;
  const OperandBinder binder(laid_out, signature, kind.operands);
  const auto ways = bindings_to_try(kind, node.inputs.size());
  BoundCall bound;
  for (const std::vector<Absorbs>& way : ways) {
    bound = {.site = dense, .origin = node.origin};
    bool widens_as_asked = !std::ranges::any_of(way, &Absorbs::widening);
    for (std::size_t i = 0; i < way.size(); ++i) {
      auto [stored, view] = binder.bind(node.inputs[i], way[i]);
      widens_as_asked |= view.dtype != dense.operands[i].dtype;
      bound.operands.push_back(std::move(stored));
      bound.site.operands[i] = std::move(view);
    }
    if (!widens_as_asked) continue;
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const ir::Type& type = graph.type(node.outputs[i]);
      const Layout& wanted = laid_out.layouts[node.outputs[i]];
      const bool strided = !way.empty() && way[0].views;
      bound.results.push_back(strided ? wanted : plain_layout(kind.results, type.rank(), wanted));
      bound.site.results[i] = dense_view(type, bound.results.back());
    }
    if (&way == &ways.back() || claims.takes(bound.site)) break;
  }

  if (constants == nullptr || !kind.weights) return bound;
  if (const auto weights = kind.weights(bound.site.sample_problem())) {
    const auto& [value, layout] = bound.operands[*weights];
    bound.site.constant = constants->describe(value, layout, bound.site.operands[*weights]);
    if (bound.site.constant) bound.site.constant->position = *weights;
  }
  return bound;
}

std::optional<BoundCall> bind_with_tail(const LaidOutGraph& laid_out,
                                        const ir::Signature& signature, const ir::Node& node,
                                        const FoundTail& tail, const Claims& claims) {
  const ir::Graph& graph = laid_out.graph;
  const ir::Type& type = graph.type(tail.last->outputs[0]);
  BoundCall bound{.site = claims.site_of(graph, node, type.dtype), .origin = node.origin};
  CallSite& site = bound.site;
  const Layout layout =
      plain_layout(site.kind->results, type.rank(), Layout::row_major(type.rank()));
  if (!same_bytes(type.shape, layout, laid_out.layouts[tail.last->outputs[0]])) return std::nullopt;
  bound.results = {layout};
  site.add_tail(tail.parts, graph.type(tail.bias).shape[0]);
  site.tail_origins = tail.origins;

  const OperandBinder binder(laid_out, signature, site.kind->operands);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    // A product of widened halves is faster without its tail than in float32 with it.
    const bool widening =
        site.kind->widens_operands || graph.type(node.inputs[i]).dtype != type.dtype;
    auto [stored, view] = binder.bind(
        node.inputs[i], {.views = !is_dense(site.kind->operands), .widening = widening});
    if (view.dtype != type.dtype) return std::nullopt;
    bound.operands.push_back(std::move(stored));
    site.operands[i] = std::move(view);
  }
  bound.operands.push_back({tail.bias, Layout::row_major(1)});
  if (tail.parts.residual) bound.operands.push_back({tail.residual, layout});
  return claims.plan(site) != nullptr ? std::optional(std::move(bound)) : std::nullopt;
}

}  // namespace weft::compiler
