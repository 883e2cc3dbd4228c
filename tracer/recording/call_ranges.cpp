#include "tracer/recording/call_ranges.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "tracer/ir/call_templates.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/range_analysis.h"
#include "tracer/ops/common/deferred_ops.h"

namespace weft::trace {
namespace {

// An entry is a graph of a dozen nodes or two, and a program has a few dozen ops on indices.
constexpr std::size_t kRangeTemplateBytes = std::size_t{1} << 19;

bool is_any_check(const ir::Op& op) {
  return op.primitive == ir::Primitive::Check || &op == &ir::check_with_sizes_op();
}

// What `make` gives for the call's op, expanded into primitives and checks.
template <typename T, typename Make>
ir::TemplateCache<T>::Found template_for(const ir::Op& op, std::span<const ir::TensorType> types,
                                         const ir::InferredCall& call, const Make& make) {
  static const ir::TemplateCache<T> cache(kRangeTemplateBytes);
  return cache.find_or_make(call.key_without_sizes, slots_of(call.attribute_sizes, types), [&] {
    ir::Graph graph;
    const ir::Generalized general =
        generalize_call(op, types, call.attributes, [&](const ir::GeneralCall& symbolic) {
          graph = expand_composites(graph_of_call(op, symbolic.inputs, symbolic.attributes),
                                    is_any_check);
        });
    T item = make(graph, *general.symbols);
    return typename ir::TemplateCache<T>::Template{general.matcher(), std::move(item)};
  });
}

}  // namespace

std::vector<ValueRange> result_ranges(const ir::Op& op, std::span<const ir::TensorType> types,
                                      const ir::InferredCall& call,
                                      std::span<const ValueRange> operands) {
  const auto [found, match] = template_for<ir::GraphTemplate>(
      op, types, call, [](const ir::Graph& graph, const ir::Symbols& symbols) {
        return ir::GraphTemplate(expand_composites(graph), symbols);
      });
  const std::vector<ir::Size> sizes(match.symbols.begin(), match.symbols.end());
  const std::vector<ValueRange> ranges = infer_ranges(found->graph(), operands, sizes);
  std::vector<ValueRange> results;
  for (const ir::ValueId output : found->graph().outputs()) results.push_back(ranges[output]);
  return results;
}

CallChecks::CallChecks(const ir::Op& op, std::span<const ir::TensorType> types,
                       const ir::InferredCall& call) {
  auto [found, match] = template_for<Template>(op, types, call, extract);
  template_ = std::move(found);
  sizes_.assign(match.symbols.begin(), match.symbols.end());
}

bool CallChecks::must_pass(std::span<const ValueRange> subjects) const {
  const ir::Graph& graph = template_->primitives.graph();
  return checks_must_pass(graph, infer_ranges(graph, subjects, sizes_), sizes_);
}

CallChecks::Template CallChecks::extract(const ir::Graph& graph, const ir::Symbols& symbols) {
  std::uint32_t count = 0;
  std::vector<bool> needed(graph.value_count());
  const auto is_needed = [&](const ir::Node& node) {
    return is_any_check(*node.op) ||
           std::ranges::any_of(node.outputs, [&](ir::ValueId id) { return needed[id]; });
  };
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    if (!is_needed(node)) continue;
    if (is_any_check(*node.op)) ++count;
    for (const ir::ValueId id : node.inputs) needed[id] = true;
  }

  ir::Builder builder;
  std::vector<std::size_t> operands;
  std::vector<ir::Value> inputs(graph.inputs().size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!needed[graph.inputs()[i]]) continue;
    operands.push_back(i);
    inputs[i] = builder.input(graph.type(graph.inputs()[i]));
  }
  ir::replay(graph, inputs, [&](const ir::Node& node, std::span<const ir::Value> values) {
    return is_needed(node) ? builder.apply(*node.op, values, node.attributes)
                           : std::vector<ir::Value>();
  });
  const ir::Graph checks = std::move(builder).finish({});
  return {count, std::move(operands), graph_op("check", ir::GraphTemplate(checks, symbols)),
          ir::GraphTemplate(expand_composites(checks), symbols)};
}

}  // namespace weft::trace
