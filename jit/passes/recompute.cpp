#include "jit/passes/recompute.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "jit/passes/rewrite.h"
#include "jit/passes/tails.h"
#include "tracer/ir/origin.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

// A smaller value stays in a core's cache, where reading it is cheaper than computing it.
constexpr std::int64_t kLeastRecomputedBytes = 512 << 10;
// GELU in a half type takes about 20 primitives.
constexpr std::size_t kMaxRecomputedNodes = 40;

// How the backward pass uses the values of the forward pass.
struct BackwardUses {
  BackwardUses(const ir::Graph& graph, const Claims& claims)
      : is_late(graph.value_count()),
        calls_before(graph.value_count()),
        first_use(graph.value_count(), -1),
        is_stored(graph.value_count()),
        is_call_result(graph.value_count()) {
    int calls = 0;
    const TailFinder finder(graph);
    for (const ir::Node& node : graph.nodes()) {
      const bool late = ir::is_backward(node.origin) ||
                        std::ranges::any_of(node.inputs, [&](ValueId v) { return is_late[v]; });
      for (const ValueId input : node.inputs) {
        if (late && !is_late[input] && first_use[input] < 0) first_use[input] = calls;
      }
      if (const kernels::CallKind* kind = claims.kind_of(node)) {
        ++calls;
        const std::vector<FoundTail> tails = finder.tails_of(node, *kind);
        if (!tails.empty()) is_call_result[tails.front().last->outputs[0]] = true;
      }
      for (const ValueId output : node.outputs) {
        is_late[output] = late;
        calls_before[output] = calls;
      }
    }
    for (const ValueId value : graph.inputs()) is_stored[value] = true;
    for (const ValueId value : graph.outputs()) is_stored[value] = true;
    is_external = is_stored;
    for (const ir::Node& node : std::views::reverse(graph.nodes())) {
      const ValueId result = node.outputs[0];
      const bool stores = only_reorders(node) ? is_stored[result]
                                              : is_late[result] && claims.kind_of(node) != nullptr;
      for (const ValueId input : node.inputs) is_stored[input] = is_stored[input] || stores;
    }
    for (ValueId value = 0; std::cmp_less(value, graph.value_count()); ++value) {
      if (is_stored[value] && !is_external[value] && first_use[value] >= 0)
        operand_elements += graph.type(value).shape.numel();
    }
  }

  // Whether it belongs to a backward pass, or follows from one.
  std::vector<bool> is_late;
  std::vector<int> calls_before;
  // The calls before its first late use, or -1.
  std::vector<int> first_use;
  // Whether it is in memory then in any case: for a call, or for the caller.
  std::vector<bool> is_stored;
  std::vector<bool> is_external;  // An input or an output.
  // Whether it ends the tail of a call, so that what leads to it is never computed.
  std::vector<bool> is_call_result;
  // Of the forward values that are kept for the calls of the backward pass.
  ir::Size operand_elements;
};

// The element-wise nodes and views that lead to a value, and the full-sized tensors that they start
// from.
struct Derivation {
  std::set<ValueId> nodes;
  std::set<ValueId> sources;
  bool is_costly = false;
};

class RecomputePlanner {
 public:
  RecomputePlanner(const ir::Graph& graph, const BackwardUses& uses, bool remakes_operands)
      : graph_(graph), uses_(uses), is_kept_(uses.is_stored), remakes_operands_(remakes_operands) {}

  std::set<ValueId> choose() && {
    // Fusion recomputes a cheap value by itself, so it is its one source that is kept.
    for_each_candidate([&](ValueId value, const Derivation& derivation) {
      if (uses_.is_stored[value]) return false;
      if (derivation.is_costly) return true;
      if (derivation.sources.size() == 1) is_kept_[*derivation.sources.begin()] = true;
      is_kept_[value] = true;
      return true;
    });
    std::set<ValueId> chosen;
    for_each_candidate([&](ValueId value, const Derivation& derivation) {
      if (!derivation.is_costly && !uses_.is_stored[value]) return true;
      if (!saves_memory(value, derivation)) {
        is_kept_[value] = true;
        return false;
      }
      for (const ValueId source : derivation.sources) is_kept_[source] = true;
      chosen.insert(derivation.nodes.begin(), derivation.nodes.end());
      return true;
    });
    return chosen;
  }

 private:
  // Visits each forward value that the backward pass uses. `visit` says whether later values are
  // derived through it, rather than start from it.
  void for_each_candidate(const auto& visit) const {
    std::map<ValueId, Derivation> derivations;
    for (const ir::Node& node : graph_.nodes()) {
      const ValueId value = node.outputs[0];
      if (uses_.is_late[value]) continue;
      Derivation derivation = derivation_of(node, derivations);
      if (uses_.first_use[value] >= 0 && !visit(value, derivation)) continue;
      derivations.emplace(value, std::move(derivation));
    }
  }

  Derivation derivation_of(const ir::Node& node, const std::map<ValueId, Derivation>& known) const {
    const ValueId value = node.outputs[0];
    if (node.is(Primitive::Broadcast) || node.is(Primitive::Constant)) return {};
    if (!(ir::is_elementwise(node.primitive()) || only_reorders(node)) ||
        (uses_.is_stored[value] && !is_remade(value)) || uses_.is_call_result[value]) {
      return {{}, {value}};
    }
    Derivation derivation{{value}, {}, ir::is_approximate(node.primitive())};
    for (const ValueId input : node.inputs) {
      const ir::Node* producer = graph_.producer(input);
      // Random bits are never stored, and take longer than any maths function.
      if (producer != nullptr && producer->is(Primitive::RandomBits)) return {{}, {value}};
      const auto part = known.find(input);
      if (part == known.end()) {
        derivation.sources.insert(input);
        continue;
      }
      derivation.nodes.insert(part->second.nodes.begin(), part->second.nodes.end());
      derivation.sources.insert(part->second.sources.begin(), part->second.sources.end());
      derivation.is_costly |= part->second.is_costly;
    }
    // An operand takes a pass of its own to make again, which is worth only a cheap one.
    const bool is_dear = derivation.nodes.size() > kMaxRecomputedNodes ||
                         (derivation.is_costly && uses_.is_stored[value]);
    return is_dear ? Derivation{{}, {value}} : derivation;
  }

  bool is_remade(ValueId value) const {
    return remakes_operands_ && !uses_.is_external[value] && uses_.first_use[value] >= 0;
  }

  bool saves_memory(ValueId value, const Derivation& derivation) const {
    // With no call between them, the two passes may share a kernel, and then store nothing.
    const bool crosses_call = uses_.first_use[value] > uses_.calls_before[value];
    ir::Size added;
    for (const ValueId source : derivation.sources) {
      if (!crosses_call || !is_kept_[source]) added += graph_.type(source).bytes();
    }
    const ir::Size saved = graph_.type(value).bytes();
    return likely_at_most(kLeastRecomputedBytes, saved) && likely_less(added, saved);
  }

  const ir::Graph& graph_;
  const BackwardUses& uses_;
  std::vector<bool> is_kept_;
  bool remakes_operands_;
};

}  // namespace

ir::Graph recompute_for_backward(ir::Graph graph, const Target& target, const Claims& claims) {
  if (std::ranges::none_of(graph.nodes(), ir::is_backward, &ir::Node::origin)) return graph;
  const BackwardUses uses(graph, claims);
  const std::set<ValueId> chosen =
      RecomputePlanner(graph, uses,
                       target.most_saved_elements > 0 &&
                           likely_less(target.most_saved_elements, uses.operand_elements))
          .choose();
  if (chosen.empty()) return graph;

  std::map<ValueId, std::vector<ir::Value>> forward_inputs;
  std::map<ValueId, ir::Value> copies;
  // The backward pass's version of `value`, whose forward one is `original`.
  const auto late_version = [&](const auto& self, ir::Builder& builder, ValueId value,
                                ir::Value original) -> ir::Value {
    if (!chosen.contains(value)) return original;
    if (const auto made = copies.find(value); made != copies.end()) return made->second;
    const ir::Node& node = *graph.producer(value);
    std::vector<ir::Value> inputs = forward_inputs.at(value);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = self(self, builder, node.inputs[i], inputs[i]);
    }
    builder.set_origin(node.origin);
    return copies[value] = copy_node(builder, node, inputs)[0];
  };
  return rewrite(
      graph, [&](ir::Builder& builder, const ir::Node& node, std::span<const ir::Value> given) {
        std::vector<ir::Value> inputs(given.begin(), given.end());
        if (chosen.contains(node.outputs[0])) forward_inputs[node.outputs[0]] = inputs;
        for (std::size_t i = 0; uses.is_late[node.outputs[0]] && i < inputs.size(); ++i) {
          inputs[i] = late_version(late_version, builder, node.inputs[i], inputs[i]);
        }
        builder.set_origin(node.origin);
        return copy_node(builder, node, inputs);
      });
}

}  // namespace weft::compiler
