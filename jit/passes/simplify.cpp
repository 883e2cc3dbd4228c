#include "jit/passes/simplify.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>

#include "jit/passes/rewrite.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::Value;
using Values = std::vector<Value>;

const ir::Node* producer_if(Value value, Primitive primitive) {
  const ir::Node* node = value.builder().graph().producer(value.id());
  return node != nullptr && node->is(primitive) ? node : nullptr;
}

std::optional<Number> constant_value(Value value) {
  const ir::Node* node = producer_if(value, Primitive::Constant);
  return node != nullptr ? ir::constant_number(*node) : std::nullopt;
}

std::optional<Size> constant_as_size(Value value) {
  const ir::Node* node = producer_if(value, Primitive::Constant);
  return node != nullptr ? ir::constant_size(*node) : std::nullopt;
}

bool is_one(Value value) {
  const auto number = constant_value(value);
  return number && as_real(*number) == 1;
}

// A node with an empty operand or result reads nothing.
Values fold_empty(ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs,
                  const ir::Type& type) {
  if (node.is(Primitive::UpdateSlice) || ir::is_scatter(node.primitive())) return {inputs[0]};
  Number value = std::int64_t{node.is(Primitive::ReduceProduct) ? 1 : 0};
  if (node.is(Primitive::Unfold)) value = node.attribute<Number>("fill");
  if (node.is(Primitive::Moments)) value = std::numeric_limits<double>::quiet_NaN();
  return Values(node.outputs.size(), ir::constant(builder, value, type));
}

Values fold_view(const ir::Node& node, Value x, const ir::Type& type) {
  if (const auto number = constant_value(x)) return {ir::constant(x.builder(), *number, type)};
  // A narrower type may have rounded the size.
  if (const auto size = constant_as_size(x);
      size && (x.dtype() == type.dtype || element_size(x.dtype()) == sizeof(std::int64_t))) {
    return {ir::constant(x.builder(), *size, type)};
  }
  if (node.is(Primitive::Permute)) {
    return std::ranges::is_sorted(node.attribute<Dims>("dims")) ? Values{x} : Values{};
  }
  if (same(x.type(), type)) return {x};
  const ir::Node* inner = producer_if(x, Primitive::Reshape);
  if (node.is(Primitive::Reshape) && inner != nullptr) {
    return {ir::reshape(Value(x.builder(), inner->inputs[0]), type.shape)};
  }
  return {};
}

// The first and last positions of a Slice's or UpdateSlice's slice, if they are known.
std::optional<std::pair<Size, Size>> reach_of(const ir::Node& node, Value start, Size length,
                                              Size extent) {
  const std::optional<Size> known = constant_as_size(start);
  if (!known) return std::nullopt;
  const Size span = (length - 1) * node.attribute<std::int64_t>("step");
  const Size first = clamp(*known, 0, extent - span - 1);
  return std::pair(first, first + span);
}

// A slice reads past the writes that miss it. That leaves a concatenation's gradient only slices.
Values fold_slice(const ir::Node& node, Value x, Value start, const ir::Type& type) {
  ir::Builder& builder = x.builder();
  const auto dim = node.attribute<std::int64_t>("dim");
  const Size extent = x.shape()[dim];
  const auto read = reach_of(node, start, type.shape[dim], extent);
  Value source = x;
  while (const ir::Node* write = producer_if(source, Primitive::UpdateSlice)) {
    if (!read || write->attribute<std::int64_t>("dim") != dim) break;
    const Size length = builder.graph().type(write->inputs[1]).shape[dim];
    const auto written = reach_of(*write, {builder, write->inputs[2]}, length, extent);
    if (!written) break;
    if (!surely_less(read->second, written->first) && !surely_less(written->second, read->first)) {
      break;
    }
    source = {builder, write->inputs[0]};
  }
  if (source.id() == x.id()) return fold_view(node, x, type);
  return {builder.apply(Primitive::Slice, {source, start}, node.attributes)};
}

Values fold_reduction(const ir::Node& node, Value x, const ir::Type& type) {
  if (!same(ir::count_over(x.shape(), node.attribute<Dims>("dims")), 1)) return {};
  const Value only = ir::reshape(x, type.shape);
  if (node.is(Primitive::Moments)) return {only, only - only};
  return {node.is(Primitive::ReduceSum) ? only + 0 : only};  // A sum of -0.0 is 0.0.
}

// A template divides sizes in float64, and they may have become constants since.
Values fold_quotient(Value a, Value b) {
  if (is_one(b)) return {a};
  const std::optional<Number> dividend = constant_value(a);
  const std::optional<Number> divisor = constant_value(b);
  if (a.dtype() != DType::Float64 || !dividend || !divisor) return {};
  return {ir::full_like(a, as_real(*dividend) / as_real(*divisor))};
}

// Empty when there is nothing to fold.
Values fold(const ir::Graph& graph, ir::Builder& builder, const ir::Node& node,
            std::span<const Value> inputs) {
  const ir::Type& type = graph.type(node.outputs[0]);
  if (node.is(Primitive::Loop)) return {};  // optimize_loops() sees to those.
  const auto is_empty = [](Value value) { return value.shape().has_zero(); };
  if (type.shape.has_zero() || std::ranges::any_of(inputs, is_empty)) {
    return fold_empty(builder, node, inputs, type);
  }
  switch (node.primitive()) {
    case Primitive::Convert:
    case Primitive::Broadcast:
    case Primitive::Reshape:
    case Primitive::Permute: return fold_view(node, inputs[0], type);
    case Primitive::Slice: return fold_slice(node, inputs[0], inputs[1], type);
    case Primitive::UpdateSlice: return same(inputs[1].type(), type) ? Values{inputs[1]} : Values{};
    case Primitive::ReduceSum:
    case Primitive::ReduceMax:
    case Primitive::ReduceMin:
    case Primitive::ReduceProduct:
    case Primitive::Moments: return fold_reduction(node, inputs[0], type);
    case Primitive::CumulativeSum:
    case Primitive::CumulativeProduct:
      if (!same(type.shape[node.attribute<std::int64_t>("dim")], 1)) return {};
      return {node.is(Primitive::CumulativeSum) ? inputs[0] + 0 : inputs[0]};
    case Primitive::Mul:
      if (is_one(inputs[0])) return {inputs[1]};
      return is_one(inputs[1]) ? Values{inputs[0]} : Values{};
    case Primitive::Div: return fold_quotient(inputs[0], inputs[1]);
    default: return {};
  }
}

}  // namespace

ir::Graph simplify(const ir::Graph& graph) {
  const ir::Graph folded = rewrite(
      graph, [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
        const Values results = fold(graph, builder, node, inputs);
        return results.empty() ? copy_node(builder, node, inputs) : results;
      });

  std::unordered_map<Hash, Values> seen;
  ir::Key key;
  return rewrite(folded,
                 [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
                   // Concatenations that shared a first piece could not be stored piece by piece.
                   if (node.is(Primitive::UpdateSlice)) return copy_node(builder, node, inputs);
                   key.clear();
                   key.add(*node.op);
                   key.add(node.attributes);
                   for (const Value input : inputs) key.add_word(input.id());
                   Values& results = seen[key.hash()];
                   if (results.empty()) results = copy_node(builder, node, inputs);
                   return results;
                 });
}

}  // namespace weft::compiler
