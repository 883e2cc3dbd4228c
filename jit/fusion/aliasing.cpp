#include "jit/fusion/aliasing.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"
#include "jit/passes/view_layouts.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

// A concatenation within both limits is left to its consumers, which choose among the pieces for
// each element: that is less work than the 2 us that a launch for each piece would cost.
constexpr std::size_t kMaxInlinedPieces = 4;
constexpr std::int64_t kMaxInlinedElements = 2048;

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

// Whether a partial write can leave the rest of its first operand where it lies.
bool keeps_layout(const LaidOutGraph& laid_out, const ir::Node& node) {
  const ValueId result = node.outputs[0];
  return same_bytes(laid_out.graph.type(result).shape, laid_out.layouts[result],
                    laid_out.layouts[node.inputs[0]]);
}

// The partial writes that lead from `input` to `output`, last first, looking through the views that
// move no bytes; empty if anything else does.
std::vector<ValueId> partial_writes(const LaidOutGraph& laid_out, ValueId input, ValueId output) {
  std::vector<ValueId> chain;
  for (ValueId value = root_of(laid_out, output); value != input;) {
    const ir::Node* node = laid_out.graph.producer(value);
    const bool writes =
        node != nullptr && (node->is(Primitive::UpdateSlice) || ir::is_scatter(node->primitive()));
    if (!writes || !keeps_layout(laid_out, *node)) return {};
    chain.push_back(value);
    value = root_of(laid_out, node->inputs[0]);
  }
  return chain;
}

void place_update(const LaidOutGraph& laid_out, ValueId input, ValueId output, bool whole,
                  Aliases& aliases) {
  std::vector<ValueId> chain = partial_writes(laid_out, input, output);
  if (whole || std::ranges::any_of(chain, [&](ValueId link) { return aliases.required[link]; })) {
    chain.clear();
  }
  if (chain.empty()) chain.push_back(output);
  aliases.root[output] = chain[0];
  for (std::size_t i = 0; i < chain.size(); ++i) {
    aliases.overwrites[chain[i]] = i + 1 < chain.size() ? chain[i + 1] : input;
    aliases.required[chain[i]] = true;
  }
}

bool is_constant(const ir::Node* node) { return node != nullptr && node->is(Primitive::Constant); }

// The writes to slices that end in `last` and fill one dimension of a constant from front to back,
// last first. Empty if there are none, or if anything else can see one before the last.
std::vector<ValueId> pieces_of(const LaidOutGraph& laid_out, const ir::Node& last,
                               const std::vector<int>& uses) {
  const ir::Graph& graph = laid_out.graph;
  const auto dim = last.attribute<std::int64_t>("dim");
  ir::Size start = graph.type(last.outputs[0]).shape[dim];
  std::vector<ValueId> pieces;
  const ir::Node* node = &last;
  for (; node != nullptr && node->is(Primitive::UpdateSlice);
       node = graph.producer(node->inputs[0])) {
    start -= graph.type(node->inputs[1]).shape[dim];
    const std::optional<ir::Size> given = constant_start(graph, node->inputs[2]);
    const bool adjoins = given && same(*given, start) &&
                         node->attribute<std::int64_t>("dim") == dim &&
                         node->attribute<std::int64_t>("step") == 1;
    const bool continues = uses[node->inputs[0]] == 1 && keeps_layout(laid_out, *node);
    if (!adjoins || (!same(start, 0) && !continues)) return {};
    pieces.push_back(node->outputs[0]);
  }
  return same(start, 0) && is_constant(node) ? pieces : std::vector<ValueId>();
}

// What a scatter writes over: the copy that is its first operand, unless that is of another
// scatter's result, which nothing else reads.
ValueId target_of(const LaidOutGraph& laid_out, const ir::Node& scatter,
                  const std::vector<int>& uses) {
  const ir::Node& copy = *laid_out.graph.producer(scatter.inputs[0]);
  const ValueId original = copy.inputs[0];
  const ir::Node* earlier = laid_out.graph.producer(original);
  const bool continues = earlier != nullptr && ir::is_scatter(earlier->primitive()) &&
                         uses[original] == 1 && moves_no_bytes(laid_out, copy);
  return continues ? original : scatter.inputs[0];
}

void place_concatenations(const LaidOutGraph& laid_out, const std::vector<int>& uses,
                          Aliases& aliases) {
  const ir::Graph& graph = laid_out.graph;
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    const ValueId value = node.outputs[0];
    if (!node.is(Primitive::UpdateSlice) || aliases.is_piece[value]) continue;
    const std::vector<ValueId> pieces = pieces_of(laid_out, node, uses);
    if (pieces.size() <= kMaxInlinedPieces &&
        likely_at_most(graph.type(value).shape.numel(), kMaxInlinedElements)) {
      continue;
    }
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      aliases.required[pieces[i]] = aliases.is_piece[pieces[i]] = true;
      if (i + 1 < pieces.size()) aliases.overwrites[pieces[i]] = pieces[i + 1];
    }
  }
}

}  // namespace

ValueId Aliases::memory(ValueId value) const {
  value = root[value];
  while (const auto older = overwrites[value]) value = *older;
  return value;
}

Aliases find_aliases(const LaidOutGraph& laid_out, const ir::Signature& signature,
                     const std::set<ValueId>& rewritten) {
  const ir::Graph& graph = laid_out.graph;
  const std::size_t count = graph.value_count();
  Aliases aliases{std::vector<ValueId>(count), std::vector<bool>(count),
                  std::vector<std::optional<ValueId>>(count), std::vector<bool>(count),
                  std::vector<bool>(count)};
  std::iota(aliases.root.begin(), aliases.root.end(), 0);
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    aliases.is_number[graph.inputs()[i]] = !signature.inputs[i];
  }
  for (const ir::Update& update : signature.updates) {
    const ValueId input = graph.inputs()[update.input];
    place_update(laid_out, input, graph.outputs()[update.output], rewritten.contains(input),
                 aliases);
  }

  for (const ValueId output : graph.outputs()) {
    if (graph.type(output).shape.has_zero() || aliases.memory(output) != output) continue;
    const ValueId root = root_of(laid_out, output);
    const bool is_free = graph.producer(root) != nullptr && !aliases.required[root];
    if (is_free) aliases.root[output] = root;
    aliases.required[aliases.root[output]] = true;
  }
  const std::vector<int> uses = count_uses(graph);
  for (const ir::Node& node : graph.nodes()) {
    if (ir::is_scatter(node.primitive()) && !aliases.overwrites[node.outputs[0]]) {
      const ValueId target = target_of(laid_out, node, uses);
      aliases.overwrites[node.outputs[0]] = target;
      aliases.required[target] = aliases.required[node.outputs[0]] = true;
    }
    if (!is_opaque(node)) continue;
    for (const ValueId operand : node.inputs) {
      const ValueId root = root_of(laid_out, operand);
      aliases.root[operand] = aliases.is_number[root] ? operand : root;
      aliases.required[aliases.root[operand]] = true;
    }
  }
  place_concatenations(laid_out, uses, aliases);
  return aliases;
}

std::string to_string(const Aliases& aliases) {
  std::string text;
  for (ValueId value = 0; value < std::ssize(aliases.root); ++value) {
    if (const ValueId memory = aliases.memory(value); memory != value) {
      text += format_text("%{} lies in %{}\n", value, memory);
    } else if (aliases.required[value]) {
      text += format_text("%{} is stored\n", value);
    }
  }
  return text;
}

}  // namespace weft::compiler
