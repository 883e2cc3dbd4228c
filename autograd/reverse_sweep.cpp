#include "autograd/reverse_sweep.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "autograd/pull_back.h"
#include "autograd/rules.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/op_table.h"

namespace weft::autograd {

using namespace ir;

std::vector<bool> find_active_values(const Graph& graph, std::span<const bool> needs_gradient) {
  std::vector<bool> active(graph.value_count());
  const auto activate = [&](ValueId value) {
    active[value] = is_floating_point(graph.type(value).dtype);
  };
  for (std::size_t i = 0; i < needs_gradient.size(); ++i) {
    if (needs_gradient[i]) activate(graph.inputs()[i]);
  }
  for (const ir::Node& node : graph.nodes()) {
    if (node.op == &table_op<"stop_gradient">()) continue;
    if (std::ranges::any_of(node.inputs, [&](ValueId input) -> bool { return active[input]; })) {
      std::ranges::for_each(node.outputs, activate);
    }
  }
  return active;
}

ReverseSweep::ReverseSweep(const Graph& forward, const std::vector<bool>& active)
    : forward_(forward),
      active_(active),
      recalled_(forward.value_count()),
      gradients_(forward.value_count()) {}

void ReverseSweep::take_value(ValueId value) {
  recalled_[value] = builder_.input(forward_.type(value));
  taken_.push_back(value);
}

void ReverseSweep::take_gradient(ValueId value) {
  accumulate(value, builder_.input(forward_.type(value)));
}

void ReverseSweep::run() {
  const auto has_gradient = [&](ValueId value) { return static_cast<bool>(gradients_[value]); };
  for (const ir::Node& node : std::views::reverse(forward_.nodes())) {
    if (std::ranges::none_of(node.outputs, has_gradient)) continue;
    const Rule rule = node.op->primitive             ? primitive_rule
                      : is_transposed_late(*node.op) ? late_transposition_rule
                                                     : composite_rule(*node.op);
    (rule != nullptr ? rule : definition_rule)(Step(*this, node));
  }
}

bool ReverseSweep::is_recomputed(ValueId value) const {
  const ir::Node* producer = forward_.producer(value);
  if (producer == nullptr || !producer->op->primitive) return false;
  // A result is stored in any case.
  if (std::ranges::count(forward_.outputs(), value) > 0) return false;
  // Sources, element-wise primitives and views.
  return *producer->op->primitive <= Primitive::WithLayout;
}

Value ReverseSweep::recall(ValueId value) {
  if (recalled_[value]) return recalled_[value];
  if (is_recomputed(value)) {
    const ir::Node& node = *forward_.producer(value);
    std::vector<Value> operands;
    for (const ValueId input : node.inputs) operands.push_back(recall(input));
    recalled_[value] = builder_.apply(*node.op, operands, node.attributes).front();
  } else {
    take_value(value);
  }
  return recalled_[value];
}

void ReverseSweep::accumulate(ValueId value, Value gradient) {
  WEFT_ASSERT(active_[value] && gradient.type() == forward_.type(value));
  Value& total = gradients_[value];
  total = total ? total + gradient : gradient;
}

Graph ReverseSweep::finish(std::span<const Value> outputs) && {
  return std::move(builder_).finish(outputs);
}

}  // namespace weft::autograd
