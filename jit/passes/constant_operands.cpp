#include "jit/passes/constant_operands.h"

#include <algorithm>
#include <map>

#include "runtime/memory/derived.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/origin.h"

namespace weft::compiler {
namespace {

using ir::ValueId;

// Weight normalisation and a cast take about 20 primitives.
constexpr std::size_t kMaxAncestors = 64;

}  // namespace

ConstantOperands::ConstantOperands(const LaidOutGraph& laid_out, const ir::Signature& signature,
                                   const std::optional<InvariantInputs>& invariant)
    : graph_(laid_out.graph), signature_(signature), is_body_(invariant.has_value()) {
  if (invariant) {
    for (std::size_t i = 0; i < invariant->size(); ++i) {
      if (!(*invariant)[i]) changing_.insert(graph_.inputs()[i]);
    }
    return;
  }
  for (const ir::Update& update : signature.updates)
    changing_.insert(graph_.inputs()[update.input]);
  for (const ir::Node& node : graph_.nodes()) {
    if (!is_opaque(node) || !ir::is_backward(node.origin)) continue;
    for (const ValueId operand : node.inputs) {
      changing_.merge(ancestry_of(operand).value_or(std::set<ValueId>()));
    }
  }
}

std::optional<std::set<ValueId>> ConstantOperands::ancestry_of(ValueId value) const {
  std::set<ValueId> found;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    const ir::Node* node = graph_.producer(next);
    if (!found.insert(next).second || node == nullptr) continue;
    // Random bits follow from numbers that never come again.
    if (is_opaque(*node) || node->is(ir::Primitive::RandomBits) || found.size() > kMaxAncestors) {
      return std::nullopt;
    }
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return found;
}

std::optional<ConstantOperand> ConstantOperands::describe(ValueId value, const Layout& layout,
                                                          const View& view) const {
  const auto ancestry = ancestry_of(value);
  if (ancestry && is_body_) {
    const bool changes =
        std::ranges::any_of(*ancestry, [&](ValueId id) { return changing_.contains(id); });
    return changes ? std::nullopt : std::optional(ConstantOperand());
  }
  if (!ancestry || !view.shape.is_constant() || !view.offset.is_constant()) return std::nullopt;

  // Values are numbered afresh, so that programs which make it alike share what is kept.
  ConstantOperand constant;
  std::map<ValueId, std::size_t> numbers;
  std::int64_t source_bytes = 0;
  ir::Key key;
  for (const ValueId member : *ancestry) {
    const ir::Type& type = graph_.type(member);
    const ir::Node* node = graph_.producer(member);
    if (!type.shape.is_constant()) return std::nullopt;
    key.add(type);
    numbers.emplace(member, numbers.size());
    if (node != nullptr) {
      if (const auto size = ir::constant_size(*node); size && !size->is_constant())
        return std::nullopt;
      key.add(*node->op);
      key.add(node->attributes);
      key.add_word(member - node->outputs[0]);
      for (const ValueId operand : node->inputs) key.add_word(numbers.at(operand));
      continue;
    }
    const auto input = std::ranges::find(graph_.inputs(), member) - graph_.inputs().begin();
    constant.sources.push_back(input);
    if (!signature_.inputs[input]) continue;
    if (changing_.contains(member)) return std::nullopt;
    key.add(signature_.inputs[input]->order);
    source_bytes += type.bytes().pinned();
  }
  key.add(layout.order);
  key.add(view.shape.pinned());
  key.add(view.strides.pinned());
  key.add_word(view.offset.pinned());
  for (const View::Shift& shift : view.shifts) {
    constant.sources.push_back(shift.input);
    key.add(Dims{shift.last.pinned(), shift.stride.pinned()});
  }

  const auto bytes_of = [&](std::size_t input) {
    return signature_.inputs[input] ? graph_.type(graph_.inputs()[input]).bytes().pinned() : 0;
  };
  const auto largest = std::ranges::max_element(constant.sources, {}, bytes_of);
  if (graph_.type(value).bytes() > source_bytes ||
      bytes_of(*largest) < std::int64_t{kSmallestDerivedSource}) {
    return std::nullopt;
  }
  key.add_word(largest - constant.sources.begin());
  std::iter_swap(constant.sources.begin(), largest);
  constant.recipe = key.hash();
  return constant;
}

}  // namespace weft::compiler
