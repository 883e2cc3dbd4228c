#include "autograd/pull_back.h"

#include <memory>
#include <utility>

#include "tracer/ir/expand.h"

namespace weft::autograd {

std::vector<ir::Value> pull_back(const ir::Graph& definition, std::span<const ir::Value> inputs,
                                 std::span<const bool> needs_gradient,
                                 std::span<const ir::Value> gradients) {
  const ir::Graph forward =
      with_loop_residuals(ir::expand_composites(definition, has_composite_rule), needs_gradient);
  const std::vector<bool> active = find_active_values(forward, needs_gradient);
  ReverseSweep sweep(forward, active);
  std::vector<ir::Value> arguments;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i] || !active[forward.outputs()[i]]) continue;
    sweep.take_gradient(forward.outputs()[i]);
    arguments.push_back(gradients[i]);
  }
  sweep.run();

  ir::Builder& builder = inputs.front().builder();
  ir::Graph recomputation = forward;
  for (const ir::ValueId value : sweep.taken()) recomputation.add_output(value);
  const std::vector<ir::Value> recomputed = inline_graph(recomputation, builder, inputs);
  arguments.insert(arguments.end(), recomputed.begin() + std::ssize(forward.outputs()),
                   recomputed.end());

  std::vector<ir::Value> results(inputs.size());
  std::vector<ir::Value> present;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    results[i] = sweep.gradient(forward.inputs()[i]);
    if (results[i]) present.push_back(results[i]);
  }
  present = inline_graph(std::move(sweep).finish(present), builder, arguments);
  auto next = present.begin();
  for (ir::Value& result : results) {
    if (result) result = *next++;
  }
  return results;
}

void definition_rule(const Step& step) {
  const ir::Node& node = step.node();
  const auto needs_gradient = std::make_unique<bool[]>(node.inputs.size());
  std::vector<ir::Value> inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    inputs.push_back(step.input(i));
    needs_gradient[i] = step.needs(i);
  }
  std::vector<ir::Value> gradients;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) gradients.push_back(step.gradient(i));
  const std::vector<ir::Value> results =
      pull_back(step.definition(), inputs, {needs_gradient.get(), inputs.size()}, gradients);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i]) step.give(i, [&] { return results[i]; });
  }
}

}  // namespace weft::autograd
