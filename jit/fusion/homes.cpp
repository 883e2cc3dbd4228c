#include "jit/fusion/homes.h"

#include <numeric>

#include "jit/passes/library_calls.h"
#include "jit/passes/view_layouts.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

bool moves_no_bytes(const LaidOutGraph& laid_out, const ir::Node& node) {
  std::optional<Layout> kept;
  if (node.is(Primitive::WithLayout)) {
    kept = laid_out.layouts[node.inputs[0]];
  } else if (node.is(Primitive::Reshape) || node.is(Primitive::Permute)) {
    kept = result_layout_of_view(laid_out.graph, node, laid_out.layouts[node.inputs[0]]);
  }
  const ValueId result = node.outputs[0];
  return kept && same_bytes(laid_out.graph.type(result).shape, *kept, laid_out.layouts[result]);
}

ValueId root_of(const LaidOutGraph& laid_out, ValueId value) {
  for (const ir::Node* node = laid_out.graph.producer(value);
       node != nullptr && moves_no_bytes(laid_out, *node); node = laid_out.graph.producer(value)) {
    value = node->inputs[0];
  }
  return value;
}

}  // namespace

Homes find_homes(const LaidOutGraph& laid_out, const ir::Signature& signature) {
  const ir::Graph& graph = laid_out.graph;
  const std::size_t count = graph.value_count();
  Homes homes{std::vector<ValueId>(count), std::vector<bool>(count),
              std::vector<std::optional<ValueId>>(count), std::vector<bool>(count)};
  std::iota(homes.root.begin(), homes.root.end(), 0);
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    homes.is_number[graph.inputs()[i]] = !signature.inputs[i];
  }
  for (const ir::Update& update : signature.updates) {
    homes.overwrites[graph.outputs()[update.output]] = graph.inputs()[update.input];
  }

  for (const ValueId output : graph.outputs()) {
    if (graph.type(output).shape.numel() == 0) continue;
    const ValueId root = root_of(laid_out, output);
    const bool is_free = graph.producer(root) != nullptr && !homes.required[root];
    if (is_free && !homes.overwrites[output]) homes.root[output] = root;
    homes.required[homes.root[output]] = true;
  }
  for (const ir::Node& node : graph.nodes()) {
    if (!is_library_call(node)) continue;
    for (const ValueId operand : node.inputs) {
      const ValueId root = root_of(laid_out, operand);
      if (!homes.is_number[root]) homes.root[operand] = root;
      homes.required[homes.root[operand]] = true;
    }
  }
  return homes;
}

}  // namespace weft::compiler
