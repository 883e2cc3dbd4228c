#include "frontend/io/onnx/import/definitions.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/tensor_data.h"

namespace weft::io::onnx {
namespace {

// A model that does nothing but call the definition, with the inputs and outputs that `node` has.
Model model_of_definition(Node node, std::int64_t opset, const Definitions::Signature& types) {
  std::vector<ValueInfo> inputs;
  Model model;
  for (std::size_t i = 0; i < types.size(); ++i) {
    // A node may read one value twice.
    const auto [type, rank] = types[i];
    node.inputs[i] = type == ElementType::Undefined ? "" : format_text("input {}", i);
    inputs.push_back({node.inputs[i], type, std::vector<Dimension>(rank)});
    if (!node.inputs[i].empty()) model.graph.inputs.push_back(inputs.back());
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    // The first is never optional.
    if (i == 0 || !node.outputs[i].empty()) node.outputs[i] = format_text("output {}", i);
    if (!node.outputs[i].empty()) model.graph.outputs.push_back({node.outputs[i]});
  }
  while (node.outputs.back().empty()) node.outputs.pop_back();
  std::optional<Function> function;
  try {
    function = codec().definition(node, opset, inputs);
  } catch (const std::exception& error) {
    fail("{}", error.what());
  }
  if (!function) fail("ONNX does not define it for these types and attributes");
  function->name = node.op_type;
  function->domain = node.domain = "definition";
  model.opsets = {{"", function->opsets.contains("") ? function->opsets.at("") : opset}};
  model.functions = {std::move(*function)};
  model.graph.nodes = {std::move(node)};
  return model;
}

}  // namespace

const Plan& Definitions::plan_for(const Call& call) {
  Signature types(call.input_count());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (call.has(i)) types[i] = {element_type(call.value(i).dtype()), call.value(i).shape().size()};
  }
  const std::scoped_lock lock(mutex_);
  if (!plans_.contains(types)) {
    plans_.emplace(types, make_plan(model_of_definition(call.step().node, call.opset(), types)));
  }
  return plans_.at(types);
}

Results Definitions::run(const Call& call) {
  const Plan& plan = plan_for(call);
  Frame frame{plan.program.opset, plan.program.slots, call.frame().device, call.frame().training};
  for (const Weight& weight : plan.weights)
    frame.slots[weight.slot] = weight.value.to(frame.device);
  Values inputs = call.values();
  std::erase_if(inputs, [](const Value& input) { return !input.is_present(); });
  Values given = run_block(plan.program.block, std::move(inputs), frame);
  Values outputs(call.output_count());
  for (std::size_t i = 0, next = 0; i < outputs.size(); ++i) {
    if (i == 0 || call.wants(i)) outputs[i] = std::move(given[next++]);
  }
  return outputs;
}

}  // namespace weft::io::onnx
