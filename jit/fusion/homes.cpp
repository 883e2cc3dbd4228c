#include "jit/fusion/homes.h"

#include <algorithm>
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

// The partial writes that lead from `input` to `output`, last first; empty if anything else does.
std::vector<ValueId> partial_writes(const LaidOutGraph& laid_out, ValueId input, ValueId output) {
  const ir::Graph& graph = laid_out.graph;
  std::vector<ValueId> chain;
  for (ValueId value = output; value != input; value = graph.producer(value)->inputs[0]) {
    const ir::Node* node = graph.producer(value);
    if (node == nullptr) return {};
    if (node->is(Primitive::UpdateSlice) || ir::is_scatter(*node->op->primitive)) {
      chain.push_back(value);
    } else if (!node->is(Primitive::WithLayout)) {
      return {};
    }
    if (!same_bytes(graph.type(input).shape, laid_out.layouts[value], laid_out.layouts[input])) {
      return {};
    }
  }
  return chain;
}

void place_update(const LaidOutGraph& laid_out, ValueId input, ValueId output, bool whole,
                  Homes& homes) {
  std::vector<ValueId> chain = partial_writes(laid_out, input, output);
  if (whole || std::ranges::any_of(chain, [&](ValueId link) { return homes.required[link]; })) {
    chain.clear();
  }
  if (chain.empty()) chain.push_back(output);
  homes.root[output] = chain[0];
  for (std::size_t i = 0; i < chain.size(); ++i) {
    homes.overwrites[chain[i]] = i + 1 < chain.size() ? chain[i + 1] : input;
    homes.required[chain[i]] = true;
  }
}

}  // namespace

ValueId Homes::memory(ValueId value) const {
  value = root[value];
  while (const auto older = overwrites[value]) value = *older;
  return value;
}

Homes find_homes(const LaidOutGraph& laid_out, const ir::Signature& signature,
                 const std::set<ValueId>& rewritten) {
  const ir::Graph& graph = laid_out.graph;
  const std::size_t count = graph.value_count();
  Homes homes{std::vector<ValueId>(count), std::vector<bool>(count),
              std::vector<std::optional<ValueId>>(count), std::vector<bool>(count)};
  std::iota(homes.root.begin(), homes.root.end(), 0);
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    homes.is_number[graph.inputs()[i]] = !signature.inputs[i];
  }
  for (const ir::Update& update : signature.updates) {
    const ValueId input = graph.inputs()[update.input];
    place_update(laid_out, input, graph.outputs()[update.output], rewritten.contains(input), homes);
  }

  for (const ValueId output : graph.outputs()) {
    if (graph.type(output).shape.numel() == 0 || homes.memory(output) != output) continue;
    const ValueId root = root_of(laid_out, output);
    const bool is_free = graph.producer(root) != nullptr && !homes.required[root];
    if (is_free) homes.root[output] = root;
    homes.required[homes.root[output]] = true;
  }
  for (const ir::Node& node : graph.nodes()) {
    if (ir::is_scatter(*node.op->primitive) && !homes.overwrites[node.outputs[0]]) {
      homes.overwrites[node.outputs[0]] = node.inputs[0];
      homes.required[node.inputs[0]] = homes.required[node.outputs[0]] = true;
    }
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
