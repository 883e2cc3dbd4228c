#include "runtime/base/check.h"
#include "tracer/ir/graph.h"
#include "tracer/ir/result_types.h"

namespace weft::ir {
namespace {

void require_defined(const std::vector<bool>& defined, const std::vector<ValueId>& values) {
  for (const ValueId value : values) {
    if (value < 0 || static_cast<std::size_t>(value) >= defined.size() || !defined[value]) {
      fail("%{} is used before it is defined", value);
    }
  }
}

void check_types(const Graph& graph, const Node& node) {
  std::vector<Type> inputs;
  for (const ValueId value : node.inputs) inputs.push_back(graph.type(value));
  const std::vector<Type> expected = infer_types(*node.op, inputs, node.attributes).results;
  if (expected.size() != node.outputs.size()) {
    fail("the op gives {} results, not {}", expected.size(), node.outputs.size());
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (graph.type(node.outputs[i]) != expected[i]) {
      fail("%{} should be {}", node.outputs[i], expected[i]);
    }
  }
}

}  // namespace

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.value_count());
  for (const ValueId value : graph.inputs()) defined[value] = true;
  const Node* current = nullptr;
  try {
    for (const Node& node : graph.nodes()) {
      current = &node;
      require_defined(defined, node.inputs);
      check_types(graph, node);
      if (const Graph* body = node.body()) verify(*body);
      for (const ValueId value : node.outputs) defined[value] = true;
    }
    current = nullptr;
    require_defined(defined, graph.outputs());
  } catch (const Error& error) {
    fail_internal(format_text("malformed graph: {}\n  in: {}", error.what(),
                              current != nullptr ? to_string(graph, *current) : "its outputs"));
  }
}

}  // namespace weft::ir
