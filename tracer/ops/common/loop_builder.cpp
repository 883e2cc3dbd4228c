#include "tracer/ops/common/loop_builder.h"

#include <algorithm>
#include <utility>

#include "tracer/ir/expand.h"
#include "tracer/ir/result_types.h"
#include "tracer/ops/common/deferred_ops.h"
#include "tracer/ops/common/math.h"

namespace weft::ir {
namespace {

// Copies a body without its checks. No primitive traps, so a loop may run on past a failed one.
class CheckLifter {
 public:
  // A check, whose operands are scalars of the new body.
  struct Lifted {
    const Op* op;
    Attributes attributes;
    std::vector<Value> operands;
  };

  explicit CheckLifter(Builder& builder) : builder_(builder) {}

  std::vector<Value> copy(const Graph& graph, std::span<const Value> inputs) {
    return replay(graph, inputs, [&](const Node& node, std::span<const Value> operands) {
      builder_.set_origin(node.origin);
      if (node.is(Primitive::Check) || node.op == &check_with_sizes_op())
        return lift(node, operands);
      std::vector<Type> types;
      for (const Value operand : operands) types.push_back(operand.type());
      if (graph.has_checks() && infer_types(*node.op, types, node.attributes).has_checks) {
        return copy(definition_of(graph, node), operands);
      }
      return builder_.apply(*node.op, operands, node.attributes);
    });
  }

  std::vector<Lifted> lifted;

 private:
  std::vector<Value> lift(const Node& node, std::span<const Value> operands) {
    const Value ok = operands[0];
    const Dims dims = dim_range(0, ok.type().rank());
    Lifted& check = lifted.emplace_back(node.op, node.attributes, std::vector{all(ok, dims)});
    if (operands.size() > 1 && !ok.shape().has_zero()) {
      const Value subject = stop_gradient(operands[1]);
      check.operands.push_back(
          amax(where(ok, full_like(subject, lowest(subject.dtype())), subject), dims));
    }
    return {};
  }

  Builder& builder_;
};

}  // namespace

Value LoopBuilder::link(std::vector<Link>& links, Value outside, const Type& type) {
  const auto known =
      std::ranges::find(links, outside.id(), [](const Link& each) { return each.outside.id(); });
  return known != links.end() ? known->inside
                              : links.emplace_back(outside, body_.input(type)).inside;
}

Value LoopBuilder::carry(Value initial) {
  return carries_.emplace_back(initial, body_.input(initial.type())).inside;
}

Value LoopBuilder::each_of(Value sequence) {
  return link(sequences_, sequence, unstacked(sequence.type()));
}

Value LoopBuilder::constant(Value value) { return link(constants_, value, value.type()); }

Value LoopBuilder::step() {
  if (!step_) step_ = each_of(iota(outer_, 0, {DType::Int64, {steps_}}));
  return step_;
}

void LoopBuilder::pass_on(Value carry, Value next) { next_[carry.id()] = next; }

std::size_t LoopBuilder::stack(Value value) {
  const std::size_t place = std::ranges::find(stacks_, value.id(), &Value::id) - stacks_.begin();
  if (place == stacks_.size()) stacks_.push_back(value);
  return place;
}

LoopBuilder::Results LoopBuilder::finish() && {
  Builder ordered;
  std::vector<Value> operands;
  std::map<ValueId, Value> inputs;  // Ascending, as the first body has them.
  for (const auto* links : {&carries_, &sequences_, &constants_}) {
    for (const auto& [outside, inside] : *links) {
      operands.push_back(outside);
      inputs[inside.id()] = ordered.input(inside.type());
    }
  }
  std::vector<Value> outputs;
  for (const Link& carried : carries_) outputs.push_back(next_.at(carried.inside.id()));
  outputs.insert(outputs.end(), stacks_.begin(), stacks_.end());
  std::vector<Value> arguments;
  for (const auto& [id, input] : inputs) arguments.push_back(input);

  CheckLifter lifter(ordered);
  outputs = lifter.copy(std::move(body_).finish(outputs), arguments);
  for (const auto& check : lifter.lifted) {
    outputs.insert(outputs.end(), check.operands.begin(), check.operands.end());
  }
  if (outputs.empty()) return {};
  const std::vector<Value> results =
      apply_loop(outer_, {steps_, carries_.size(), sequences_.size(), reverse_}, operands,
                 std::move(ordered).finish(outputs));

  auto next = results.begin();
  const auto take = [&](std::size_t count) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(count));
    return std::vector(first, next);
  };
  Results made{take(carries_.size()), take(stacks_.size())};
  for (const auto& check : lifter.lifted) {
    outer_.apply(*check.op, take(check.operands.size()), check.attributes);
  }
  return made;
}

}  // namespace weft::ir
