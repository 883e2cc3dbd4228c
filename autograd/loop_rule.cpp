// The derivative of a loop is a loop that runs the other way. It carries the gradients of the
// carries and the sums of those of the constants, and reads what the first loop stacked for it.
#include <algorithm>
#include <memory>
#include <utility>

#include "autograd/rules.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"

namespace weft::autograd {
namespace {

using namespace ir;

// Which inputs of a loop's body depend on an operand that needs a gradient, at any step.
class ActiveInputs {
 public:
  template <typename Needs>
  ActiveInputs(const ir::Node& loop, const Needs& operand_needs)
      : count_(loop.inputs.size()), flags_(std::make_unique<bool[]>(count_)) {
    for (std::size_t i = 0; i < count_; ++i) flags_[i] = operand_needs(i);
    const Graph& body = *loop.body();
    for (bool grew = true; std::exchange(grew, false);) {
      const std::vector<bool> active = find_active_values(body, flags());
      for (std::size_t i = 0; i < form_of(loop).carries; ++i) {
        if (active[body.outputs()[i]] && !std::exchange(flags_[i], true)) grew = true;
      }
    }
  }

  std::span<const bool> flags() const { return {flags_.get(), count_}; }

 private:
  std::size_t count_;
  std::unique_ptr<bool[]> flags_;
};

// Where a step's `value` is to be found afterwards: among the loop's operands, or its results.
struct Source {
  bool is_operand;
  std::size_t position;
};

std::optional<Source> source_of(const Graph& body, const LoopForm& form, ValueId value) {
  for (const bool is_operand : {true, false}) {
    const std::vector<ValueId>& list = is_operand ? body.inputs() : body.outputs();
    const auto found = std::find(list.begin() + std::ptrdiff_t(form.carries), list.end(), value);
    if (found != list.end()) return Source{is_operand, std::size_t(found - list.begin())};
  }
  return std::nullopt;
}

// A new output can have a gradient too, so this repeats until there is none.
Graph body_with_residuals(const ir::Node& loop, const ActiveInputs& inputs) {
  Graph body = with_loop_residuals(*loop.body(), inputs.flags());
  const std::vector<bool> active = find_active_values(body, inputs.flags());
  for (std::size_t swept = 0;
       std::exchange(swept, body.outputs().size()) != body.outputs().size();) {
    ReverseSweep sweep(body, active);
    for (const ValueId output : body.outputs()) {
      if (active[output]) sweep.take_gradient(output);
    }
    sweep.run();
    for (const ValueId value : sweep.taken()) {
      if (!source_of(body, form_of(loop), value)) body.add_output(value);
    }
  }
  return body;
}

}  // namespace

Graph with_loop_residuals(Graph graph, std::span<const bool> needs_gradient) {
  if (!graph.has(Primitive::Loop)) return graph;
  const std::vector<bool> active = find_active_values(graph, needs_gradient);
  Builder builder;
  const auto extend = [&](const ir::Node& node, std::span<const Value> operands) {
    builder.set_origin(node.origin);
    if (!node.is(Primitive::Loop)) return builder.apply(*node.op, operands, node.attributes);
    const ActiveInputs inputs(node, [&](std::size_t i) -> bool { return active[node.inputs[i]]; });
    std::vector<Value> results =
        apply_with_body(builder, node, operands, body_with_residuals(node, inputs));
    results.resize(node.outputs.size());
    return results;
  };
  const std::vector<Value> outputs = replay(graph, add_inputs_of(graph, builder), extend);
  return std::move(builder).finish(outputs);
}

void loop_rule(const Step& step) {
  const ir::Node& node = step.node();
  const Graph& body = *node.body();
  const LoopForm form = form_of(node);
  const std::vector<bool> active = find_active_values(
      body, ActiveInputs(node, [&](std::size_t i) { return step.needs(i); }).flags());
  Builder& builder = step.builder();
  LoopBuilder loop(builder, form.steps, !form.reverse);

  // One step's backward graph takes the gradients, and then the values that it asks for.
  ReverseSweep sweep(body, active);
  std::vector<Value> arguments;
  std::vector<Value> carried(form.carries);
  for (std::size_t i = 0; i < body.outputs().size(); ++i) {
    Value gradient = step.gradient(i);
    if (form.is_carry(i) && active[body.inputs()[i]]) {
      carried[i] = loop.carry(gradient ? gradient : constant(builder, 0, step.input_type(i)));
    }
    if (!active[body.outputs()[i]] || (!form.is_carry(i) && !gradient)) continue;
    sweep.take_gradient(body.outputs()[i]);
    arguments.push_back(form.is_carry(i) ? carried[i] : loop.each_of(gradient));
  }
  sweep.run();
  for (const ValueId value : sweep.taken()) {
    const auto [is_operand, position] = source_of(body, form, value).value();
    const Value whole = is_operand ? step.input(position) : step.output(position);
    arguments.push_back(is_operand && form.is_constant(position) ? loop.constant(whole)
                                                                 : loop.each_of(whole));
  }
  std::vector<Value> gradients;
  std::vector<std::size_t> receivers;
  for (std::size_t i = 0; i < body.inputs().size(); ++i) {
    const Value gradient = sweep.gradient(body.inputs()[i]);
    if (gradient) {
      gradients.push_back(gradient);
      receivers.push_back(i);
    } else if (form.is_carry(i) && carried[i]) {
      loop.pass_on(carried[i], zeros_like(carried[i]));
    }
  }
  gradients = inline_graph(std::move(sweep).finish(gradients), loop.body(), arguments);

  std::vector<std::pair<std::size_t, std::size_t>> stacks;  // Each receiver, and its stack.
  std::vector<std::size_t> carriers;                        // The receiver of each carry.
  for (std::size_t i = 0; i < form.carries; ++i) {
    if (carried[i]) carriers.push_back(i);
  }
  for (std::size_t j = 0; j < receivers.size(); ++j) {
    const std::size_t i = receivers[j];
    if (form.is_carry(i)) {
      loop.pass_on(carried[i], gradients[j]);
    } else if (form.is_sequence(i)) {
      stacks.emplace_back(i, loop.stack(gradients[j]));
    } else {
      const Value term = widen(gradients[j]);
      const Value total = loop.carry(constant(builder, 0, term.type()));
      loop.pass_on(total, total + term);
      carriers.push_back(i);
    }
  }
  const LoopBuilder::Results results = std::move(loop).finish();
  for (std::size_t j = 0; j < carriers.size(); ++j) {
    step.give(carriers[j],
              [&] { return convert(results.carries[j], step.input_type(carriers[j]).dtype); });
  }
  for (const auto& [i, stack] : stacks) step.give(i, [&] { return results.stacks[stack]; });
}

}  // namespace weft::autograd
