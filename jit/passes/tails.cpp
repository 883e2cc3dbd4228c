#include "jit/passes/tails.h"

#include <algorithm>

#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::ValueId;

ValueId other_operand(const ir::Node& node, ValueId value) {
  return node.inputs[node.inputs[0] == value ? 1 : 0];
}

// Extends `tail` by `node`.
void append(FoundTail& tail, const ir::Node& node) {
  tail.last = &node;
  tail.origins.push_back(node.origin);
}

bool is_zero(const ir::Graph& graph, ValueId value) {
  const ir::Node* node = graph.producer(value);
  const auto number =
      node != nullptr && node->is(Primitive::Constant) ? ir::constant_number(*node) : std::nullopt;
  return number && as_real(*number) == 0;
}

// Of two products that are added, the later one takes the sum. A broadcast would have to be stored.
bool is_residual(const ir::Graph& graph, ValueId term, ValueId product) {
  const ir::Node* node = graph.producer(term);
  return term < product &&
         (node == nullptr || !(node->is(Primitive::Broadcast) || node->is(Primitive::Constant)));
}

}  // namespace

TailFinder::TailFinder(const ir::Graph& graph) : graph_(graph), sole_users_(graph.value_count()) {
  std::vector<int> uses = count_uses(graph);
  for (const ValueId output : graph.outputs()) ++uses[output];
  for (const ir::Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) sole_users_[input] = uses[input] == 1 ? &node : nullptr;
  }
}

const ir::Node* TailFinder::sole_user(ValueId value, Primitive primitive) const {
  const ir::Node* user = sole_users_[value];
  return user != nullptr && user->is(primitive) ? user : nullptr;
}

std::optional<ValueId> TailFinder::vector_beside(const ir::Node& node, ValueId value,
                                                 std::size_t dim) const {
  const ir::Size length = graph_.type(value).shape[dim];
  ValueId source = other_operand(node, value);
  const ir::Node* view = graph_.producer(source);
  if (view != nullptr && view->is(Primitive::Broadcast)) source = view->inputs[0];
  const ir::Extents& shape = graph_.type(source).shape;
  if (!same(shape[dim], length) || !same(shape.numel(), length)) return std::nullopt;
  for (view = graph_.producer(source); graph_.type(source).rank() > 1;
       view = graph_.producer(source)) {
    if (view == nullptr || !(view->is(Primitive::Reshape) || widens_half(graph_, *view)))
      return std::nullopt;
    source = view->inputs[0];
  }
  return graph_.type(source).rank() == 1 ? std::optional(source) : std::nullopt;
}

// A half type may be added as it is, or in float32 and then rounded.
std::optional<FoundTail> TailFinder::biased(const ir::Node& product) const {
  const bool is_matmul = product.is(Primitive::Matmul);
  ValueId value = product.outputs[0];
  const ir::Size columns = graph_.type(value).shape.back();
  for (const ir::Node* user = sole_users_[value]; user != nullptr; user = sole_users_[value]) {
    const ir::Extents& shape = graph_.type(user->outputs[0]).shape;
    const bool regroups_rows =
        is_matmul && user->is(Primitive::Reshape) && !shape.empty() && same(shape.back(), columns);
    if (!regroups_rows && !widens_half(graph_, *user)) break;
    value = user->outputs[0];
  }
  const ir::Node* sum = sole_user(value, Primitive::Add);
  if (sum == nullptr) return std::nullopt;
  const auto bias = vector_beside(*sum, value, is_matmul ? graph_.type(value).rank() - 1 : 1);
  if (!bias) return std::nullopt;

  FoundTail tail{.parts = {.bias = true}, .bias = *bias};
  append(tail, *sum);
  const ir::Node* rounding = sole_user(sum->outputs[0], Primitive::Convert);
  const ir::Node* widening = graph_.producer(*bias);
  if (rounding != nullptr && widening != nullptr && widens_half(graph_, *widening))
    tail.bias = widening->inputs[0];
  const DType dtype = graph_.type(tail.bias).dtype;
  if (rounding != nullptr && dtype != graph_.type(value).dtype) append(tail, *rounding);
  return graph_.type(tail.last->outputs[0]).dtype == dtype ? std::optional(tail) : std::nullopt;
}

bool TailFinder::add_residual(FoundTail& tail) const {
  ValueId value = tail.last->outputs[0];
  const DType dtype = graph_.type(value).dtype;
  const ir::Node* widening = sole_user(value, Primitive::Convert);
  const bool is_wide = widening != nullptr && widens_half(graph_, *widening);
  const ir::Node* sum = sole_user(is_wide ? widening->outputs[0] : value, Primitive::Add);
  if (sum == nullptr) return false;
  ValueId term = other_operand(*sum, is_wide ? widening->outputs[0] : value);
  const ir::Node* last = is_wide ? sole_user(sum->outputs[0], Primitive::Convert) : sum;
  if (const ir::Node* source = graph_.producer(term);
      is_wide && source != nullptr && widens_half(graph_, *source)) {
    term = source->inputs[0];
  }
  if (last == nullptr || graph_.type(last->outputs[0]).dtype != dtype ||
      graph_.type(term).dtype != dtype || !is_residual(graph_, term, value)) {
    return false;
  }
  tail.parts.residual = true;
  tail.residual = term;
  append(tail, *last);
  return true;
}

std::vector<FoundTail> TailFinder::tails_of(const ir::Node& product,
                                            const kernels::CallKind& kind) const {
  std::optional<FoundTail> tail = kind.tail.bias ? biased(product) : std::nullopt;
  if (!tail) return {};
  std::vector found{*tail};
  ValueId value = tail->last->outputs[0];
  if (kind.tail.residual && add_residual(*tail)) {
    found.push_back(*tail);
    value = tail->last->outputs[0];
  }
  if (const ir::Node* relu = sole_user(value, Primitive::Maximum);
      kind.tail.relu && relu != nullptr && is_zero(graph_, other_operand(*relu, value))) {
    tail->parts.relu = true;
    append(*tail, *relu);
    found.push_back(*tail);
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace weft::compiler
