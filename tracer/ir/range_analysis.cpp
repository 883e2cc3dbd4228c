#include "tracer/ir/range_analysis.h"
#include "tracer/ir/graph_template.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>

namespace weft::ir {
namespace {

using enum Primitive;
__extension__ using Wide = __int128;

constexpr Interval kFalse{0, 0};
constexpr Interval kTrue{1, 1};
constexpr Interval kEither{0, 1};

// From the least to the greatest of `ends`, or anything if a result might wrap.
Interval spanning(DType dtype, std::initializer_list<Wide> ends) {
  const auto [low, high] = std::minmax(ends);
  const Interval limits = limits_of(dtype);
  if (low < limits.low || high > limits.high) return limits;
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
}

Interval truth(bool always, bool never) { return always ? kTrue : never ? kFalse : kEither; }

Interval equality(Interval a, Interval b) {
  return truth(a.low == a.high && a == b, a.high < b.low || b.high < a.low);
}

Interval negation(Interval a) { return {1 - a.high, 1 - a.low}; }

std::optional<Interval> binary(Primitive primitive, DType dtype, Interval a, Interval b) {
  const Wide low = a.low;
  const Wide high = a.high;
  switch (primitive) {
    case Add: return spanning(dtype, {low + b.low, high + b.high});
    case Sub: return spanning(dtype, {low - b.high, high - b.low});
    case Mul: return spanning(dtype, {low * b.low, low * b.high, high * b.low, high * b.high});
    case Div:
      if (b.low <= 0) return std::nullopt;
      return spanning(dtype, {low / b.low, low / b.high, high / b.low, high / b.high});
    case Rem:
      if (b.low <= 0) return std::nullopt;
      return Interval{std::clamp<std::int64_t>(a.low, 1 - b.high, 0),
                      std::clamp<std::int64_t>(a.high, 0, b.high - 1)};
    case Or:
      if (dtype != DType::Bool) return std::nullopt;
      [[fallthrough]];
    case Maximum: return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    case And:
      if (dtype != DType::Bool) return b.low < 0 ? limits_of(dtype) : Interval{0, b.high};
      [[fallthrough]];
    case Minimum: return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    case ShiftRight: {
      const int width = 8 * static_cast<int>(element_size(dtype));
      if (b.low < 1 || b.high >= width) return std::nullopt;
      return spanning(dtype, {0, (a.low < 0 ? (Wide{1} << width) - 1 : high) >> b.low});
    }
    case Equal: return equality(a, b);
    case NotEqual: return negation(equality(a, b));
    case Less: return truth(a.high < b.low, a.low >= b.high);
    case LessEqual: return truth(a.high <= b.low, a.low > b.high);
    default: return std::nullopt;
  }
}

// Of a node's results, which are no reals. None if it could be anything.
std::optional<ValueRange> infer(const Graph& graph, const Node& node,
                                std::span<const ValueRange> ranges, std::span<const Size> sizes) {
  const Type& type = graph.type(node.outputs[0]);
  const auto operand = [&](std::size_t i) { return ranges[node.inputs[i]]; };
  const auto value_of = [&](Size size) { return substituted(size, sizes).pinned(); };
  const auto is_real = [&](ValueId id) { return is_floating_point(graph.type(id).dtype); };
  if (std::ranges::any_of(node.inputs, is_real)) return std::nullopt;

  switch (const Primitive primitive = *node.op->primitive) {
    case Constant: {
      const auto value =
          std::get<std::int64_t>(round_to(type.dtype, value_of(constant_size(node).value())));
      return Interval{value, value};
    }
    case Iota:
      return spanning(type.dtype,
                      {0, value_of(type.shape[node.attribute<std::int64_t>("dim")]) - 1});
    case Convert: {
      const Interval from = operand(0).hull();
      if (type.dtype == DType::Bool) return negation(equality(from, kFalse));
      if (spanning(type.dtype, {from.low, from.high}) != from) return std::nullopt;
      return operand(0);
    }
    case Neg: return binary(Sub, type.dtype, kFalse, operand(0).hull());
    case Not:
      if (type.dtype != DType::Bool) return std::nullopt;
      return negation(operand(0).hull());
    case Select: {
      const Interval condition = operand(0).hull();
      if (condition == kEither) return join(operand(1), operand(2));
      return operand(condition == kTrue ? 1 : 2);
    }
    case Broadcast:
    case Reshape:
    case Permute:
    case Slice:
    case WithLayout:
    case ReduceMax:
    case ReduceMin:
    case Gather: return operand(0);
    case UpdateSlice: return join(operand(0), operand(1));
    case Scatter:
    case ScatterDistinct: return join(operand(0), operand(2));
    default:
      if (!is_elementwise(primitive) || node.inputs.size() != 2) return std::nullopt;
      return binary(primitive, type.dtype, operand(0).hull(), operand(1).hull());
  }
}

void infer_node(const Graph& graph, const Node& node, std::span<ValueRange> ranges,
                std::span<const Size> sizes) {
  for (const ValueId result : node.outputs) {
    const DType dtype = graph.type(result).dtype;
    const auto known = is_floating_point(dtype) ? std::nullopt : infer(graph, node, ranges, sizes);
    ranges[result] = known.value_or(limits_of(dtype));
  }
}

// Whether `ok` holds wherever the element of `subject` is in `piece`. That narrows only the values
// whose elements each come from the same element of `subject`.
bool holds_for(const Graph& graph, ValueId ok, ValueId subject, Interval piece,
               std::span<const ValueRange> ranges, std::span<const Size> sizes) {
  std::vector<ValueRange> narrowed(ranges.begin(), ranges.end());
  narrowed[subject] = piece;
  for (const Node& node : graph.nodes()) {
    if (node.outputs.empty() || node.outputs[0] <= subject) continue;
    if (is_elementwise(*node.op->primitive) || node.is(Reshape))
      infer_node(graph, node, narrowed, sizes);
  }
  return narrowed[ok].hull() == kTrue;
}

}  // namespace

std::vector<ValueRange> infer_ranges(const Graph& graph, std::span<const ValueRange> inputs,
                                     std::span<const Size> sizes) {
  std::vector<ValueRange> ranges(graph.value_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) ranges[graph.inputs()[i]] = inputs[i];
  for (const Node& node : graph.nodes()) infer_node(graph, node, ranges, sizes);
  return ranges;
}

bool checks_must_pass(const Graph& graph, std::span<const ValueRange> ranges,
                      std::span<const Size> sizes) {
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    if (!node.is(Check) || ranges[node.inputs[0]].hull() == kTrue) return true;
    const ValueId subject = node.inputs.back();
    return std::ranges::all_of(ranges[subject].pieces, [&](Interval piece) {
      return holds_for(graph, node.inputs[0], subject, piece, ranges, sizes);
    });
  });
}

}  // namespace weft::ir
