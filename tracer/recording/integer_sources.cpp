// The part of Recording that finds the integer ops behind an index, copies them and bounds them.
#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "tracer/recording/call_ranges.h"
#include "tracer/recording/checks.h"
#include "tracer/recording/recording.h"

namespace weft::trace {
namespace {

// Keeps the cost of recording an op constant, however long a loop has been advancing its index.
constexpr std::size_t kMaxSourceNodes = 32;

// A loop that checks slices of one large result would compute all of it for each. An op counts as
// large beside its operands from this many elements, which take about as long as a launch.
constexpr std::int64_t kFewElements = 8192;
constexpr int kMaxWastefulCopies = 4;

}  // namespace

bool Recording::find_integer_sources(ir::ValueId id, std::vector<int>& nodes) const {
  const Value& value = values_[id];
  if (value.is_real) return false;
  if (value.node == kNone || std::ranges::count(nodes, value.node) != 0) return true;
  const Node& node = nodes_[value.node];
  // An op outside the table may be of any size, or talk to other ranks. A user's kernel may take
  // any time, and a copy would run it twice.
  if (nodes.size() == kMaxSourceNodes || node.kept_op || node.op == &ir::commit_op() ||
      node.op->primitive == ir::Primitive::Custom || node.stamp.checks.late()) {
    return false;
  }
  nodes.push_back(value.node);
  return std::ranges::all_of(operands_of(value.node), [&](ir::ValueId operand) {
    return find_integer_sources(operand, nodes);
  });
}

bool Recording::copy_integer_sources(std::span<Operand> operands, Recording& to) const {
  const auto is_pending = [this](const Operand& operand) {
    return operand.array && operand.array->recording() == this;
  };
  std::vector<int> sources;
  std::int64_t modest_size = kFewElements;
  for (const Operand& operand : operands) {
    if (operand.array) modest_size += 2 * operand.array->type().shape.numel();
    if (operand.array && is_floating_point(operand.array->type().dtype)) return false;
    if (is_pending(operand) && !find_integer_sources(operand.array->id_, sources)) return false;
  }
  std::ranges::sort(sources);

  std::vector<ShortVector<ArrayRef>> copies;  // The results of each of `sources`.
  const auto copy_of = [&](ir::ValueId id) -> Operand {
    const Value& value = values_[id];
    if (value.node == kNone) return inputs_[value.input].operand;
    const auto position = std::ranges::lower_bound(sources, value.node) - sources.begin();
    return {copies[position][id - nodes_[value.node].first_result]};
  };
  for (const int index : sources) {
    const Node& node = nodes_[index];
    std::vector<Operand> taken;
    for (const ir::ValueId id : operands_of(index)) taken.push_back(copy_of(id));
    const auto is_large = [&](const ir::TensorType& type) {
      return type.shape.numel() > modest_size;
    };
    const bool wasteful = std::ranges::any_of(taken, is_large, &Operand::type) ||
                          std::ranges::any_of(node.call->results, is_large);
    if (wasteful && ++node.wasteful_copies > kMaxWastefulCopies) return false;
    copies.push_back(to.append(*node.op, taken, node.call, node.stamp));
  }
  for (Operand& operand : operands) {
    if (is_pending(operand)) operand = copy_of(operand.array->id_);
  }
  return true;
}

std::vector<ValueRange> Recording::infer_ranges(
    const std::function<ValueRange(const Operand&)>& range_of_input) const {
  std::vector<ValueRange> ranges(values_.size());
  for (const Input& input : inputs_) ranges[input.id] = range_of_input(input.operand);
  std::vector<ir::TensorType> types;
  std::vector<ValueRange> operands;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    types.clear();
    operands.clear();
    for (const ir::ValueId id : operands_of(i)) {
      const Value& value = values_[id];
      const Node* producer = value.node == kNone ? nullptr : &nodes_[value.node];
      types.push_back(producer != nullptr ? producer->call->results[id - producer->first_result]
                                          : inputs_[value.input].operand.type());
      operands.push_back(ranges[id]);
    }
    const Node& node = nodes_[i];
    std::ranges::copy(result_ranges(*node.op, types, *node.call, operands),
                      ranges.begin() + node.first_result);
  }
  return ranges;
}

}  // namespace weft::trace
