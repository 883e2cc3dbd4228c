#include <algorithm>
#include <optional>
#include <utility>

#include "tests/support/expectation.h"
#include "tests/support/sample.h"

namespace weft::test {
namespace {

using ir::ValueId;

// A value that becomes an input, with what it held.
struct Cut {
  ValueId value;
  const reference::Array* array;
};

std::vector<bool> needed_values(const Sample& sample, const std::optional<Cut>& cut,
                                const std::vector<ValueId>& outputs) {
  std::vector<bool> needed(sample.graph.value_count());
  for (const ValueId value : outputs) needed[value] = true;
  for (auto value = static_cast<ValueId>(needed.size()); value-- > 0;) {
    const ir::Node* node = sample.graph.producer(value);
    if (!needed[value] || node == nullptr || (cut && cut->value == value)) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
  }
  return needed;
}

// What `outputs` need of `sample`. An update stays if its value is among them.
Sample extract(const Sample& sample, const std::vector<ValueId>& outputs,
               const std::optional<Cut>& cut = {}) {
  const ir::Graph& graph = sample.graph;
  std::vector<bool> needed = needed_values(sample, cut, outputs);
  std::vector<ir::Update> updates;
  std::vector<ValueId> unclaimed = outputs;
  for (const ir::Update& update : sample.signature.updates) {
    const auto found = std::ranges::find(unclaimed, graph.outputs()[update.output]);
    if (found == unclaimed.end()) continue;
    updates.push_back({update.input, static_cast<std::size_t>(found - unclaimed.begin())});
    needed[graph.inputs()[update.input]] = true;
    *found = -1;
  }

  Sample result{.signature = sample.signature, .symbols = sample.symbols};
  result.signature.inputs.clear();
  std::vector<ValueId> renamed(graph.value_count());
  const auto add_input = [&](ValueId value, const reference::Array& array,
                             const std::optional<Layout>& layout) {
    renamed[value] = result.graph.add_input(graph.type(value));
    result.inputs.push_back(array);
    result.signature.inputs.push_back(layout);
    needed[value] = false;
  };
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const ValueId value = graph.inputs()[i];
    if (needed[value]) add_input(value, sample.inputs[i], sample.signature.inputs[i]);
  }
  // Inputs come first, so their ids are their positions.
  for (ir::Update& update : updates) update.input = renamed[graph.inputs()[update.input]];
  result.signature.updates = updates;
  if (cut) add_input(cut->value, *cut->array, Layout::row_major(cut->array->type.rank()));

  for (const ir::Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.outputs, [&](ValueId value) { return needed[value]; })) continue;
    std::vector<ValueId> inputs;
    std::vector<ir::Type> types;
    for (const ValueId value : node.inputs) inputs.push_back(renamed[value]);
    for (const ValueId value : node.outputs) types.push_back(graph.type(value));
    const ir::Node& copy =
        result.graph.add_node(*node.op, inputs, node.attributes, types, node.origin);
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (needed[node.outputs[i]]) renamed[node.outputs[i]] = copy.outputs[i];
    }
  }
  for (const ValueId value : outputs) result.graph.add_output(renamed[value]);
  return result;
}

using Predicate = std::function<bool(const Sample&)>;

std::size_t size_of(const Sample& sample) {
  const ir::Graph& graph = sample.graph;
  return 2 * graph.nodes().size() + graph.inputs().size() + graph.outputs().size();
}

std::optional<Sample> smaller_failure(const Sample& sample, const Predicate& fails) {
  std::optional<Sample> found;
  const auto attempt = [&](const std::vector<ValueId>& outputs,
                           const std::optional<Cut>& cut = {}) {
    if (found) return;
    Sample candidate = extract(sample, outputs, cut);
    if (size_of(candidate) < size_of(sample) && fails(candidate)) found = std::move(candidate);
  };
  const ir::Graph& graph = sample.graph;
  const std::vector<ValueId>& outputs = graph.outputs();
  attempt(outputs);
  for (const ir::Node& node : graph.nodes()) attempt(node.outputs);
  for (std::size_t i = 0; outputs.size() > 1 && i < outputs.size(); ++i) {
    std::vector<ValueId> fewer = outputs;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    attempt(fewer);
  }
  if (found) return found;
  // Inputs come first by now, so substituting keeps each value's id.
  const std::vector<Expectation> expected = expectations(
      sample.symbols ? at_sizes(sample, sample.symbols->samples()).graph : graph, sample.inputs);
  for (auto value = static_cast<ValueId>(graph.value_count()); value-- > 0;) {
    if (graph.producer(value) != nullptr) attempt(outputs, Cut{value, &expected[value].value});
  }
  return found;
}

void drop_options(Sample& sample, const Predicate& fails) {
  const auto attempt = [&](auto& option, auto plain) {
    std::swap(option, plain);
    if (!fails(sample)) option = plain;
  };
  ir::Signature& signature = sample.signature;
  attempt(signature.repeated, false);
  attempt(signature.generic_sizes, false);
  attempt(signature.updates, std::vector<ir::Update>());
  for (std::optional<Layout>& layout : signature.inputs) {
    if (layout) attempt(*layout, Layout::row_major(layout->order.size()));
  }
}

void drop_data(Sample& sample, const Predicate& fails) {
  for (std::size_t i = 0; i < sample.inputs.size(); ++i) {
    reference::Array& input = sample.inputs[i];
    reference::Array own = std::exchange(input, stock_data(input.type, i));
    if (!fails(sample)) input = std::move(own);
  }
}

}  // namespace

Sample shrink(Sample sample, const Predicate& fails) {
  drop_options(sample, fails);
  if (sample.symbols) sample = extract(sample, sample.graph.outputs());
  while (std::optional<Sample> smaller = smaller_failure(sample, fails)) {
    sample = std::move(*smaller);
  }
  drop_options(sample, fails);
  drop_data(sample, fails);
  return sample;
}

}  // namespace weft::test
