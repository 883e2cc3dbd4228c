#include "tracer/recording/checks.h"

#include <algorithm>
#include <utility>

#include "runtime/base/failure_text.h"
#include "tracer/ops/common/math.h"

namespace weft::ir {
namespace {

bool is_commit(const Node& node) { return node.op == &commit_op(); }

// The writes to slices and scatters by which `commit` turns its previous value into the next; none
// if that also changes in another way, or a check comes in between. They are gated one at a time,
// so that the cost stays what they write.
std::vector<ValueId> partial_writes(const Graph& graph, const Node& commit) {
  std::vector<ValueId> chain;
  const Node* earliest = &commit;
  for (ValueId value = commit.inputs[0]; value != commit.inputs[1]; value = earliest->inputs[0]) {
    earliest = graph.producer(value);
    if (earliest == nullptr || is_commit(*earliest)) return {};
    if (earliest->is(Primitive::UpdateSlice) || is_scatter(earliest->primitive())) {
      chain.push_back(value);
    } else if (!earliest->is(Primitive::Reshape)) {
      return {};
    }
  }
  const auto is_check = [](const Node& node) { return node.is(Primitive::Check); };
  return std::any_of(earliest, &commit, is_check) ? std::vector<ValueId>() : chain;
}

// The second operand with which a partial write changes nothing: what its slice holds already, or
// an index outside the tensor.
Value idle_operand(const Node& node, std::span<const Value> operands) {
  if (!node.is(Primitive::UpdateSlice)) return full_like(operands[1], -1);
  const auto dim = node.attribute<std::int64_t>("dim");
  return operands[0].builder().apply(
      Primitive::Slice, {operands[0], operands[2]},
      {dim, operands[1].shape()[dim], node.attribute<std::int64_t>("step")});
}

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<bool>& settled)
      : graph_(graph), settled_(settled), gated_in_parts_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      if (!is_commit(node)) continue;
      for (const ValueId write : partial_writes(graph, node)) {
        gated_in_parts_[write] = gated_in_parts_[node.outputs[0]] = true;
      }
    }
  }

  CheckedGraph run() && {
    std::vector<Value> outputs = replay(
        graph_, add_inputs_of(graph_, builder_),
        [this](const Node& node, std::vector<Value> operands) { return lower(node, operands); });
    if (status_) outputs.push_back(status_);
    outputs.insert(outputs.end(), culprits_.begin(), culprits_.end());
    return {std::move(builder_).finish(outputs), std::move(checks_)};
  }

 private:
  std::vector<Value> lower(const Node& node, std::span<Value> operands) {
    // A gate counts as part of the op whose result it passes on.
    const Node* source = is_commit(node) ? graph_.producer(node.inputs[0]) : nullptr;
    builder_.set_origin(source != nullptr ? source->origin : node.origin);
    if (node.is(Primitive::Check)) {
      const std::size_t index = checks_seen_++;
      if (index >= settled_.size() || !settled_[index]) add_check(node, operands);
      return {};
    }
    const bool in_parts = gated_in_parts_[node.outputs[0]];
    if (is_commit(node)) {
      return {passed_ && !in_parts ? where(passed_, operands[0], operands[1]) : operands[0]};
    }
    if (passed_ && in_parts) {
      operands[1] = where(passed_, operands[1], idle_operand(node, operands));
    }
    return builder_.apply(*node.op, operands, node.attributes);
  }

  void add_check(const Node& node, std::span<const Value> operands) {
    LoweredCheck& check = checks_.emplace_back(node.attribute<std::string>("message"));
    const Dims dims = dim_range(0, operands[0].type().rank());
    if (operands.size() > 1 && operands[0].shape().numel() > 0) {
      const Value subject = operands[1];
      check.culprit_type = subject.dtype();
      check.culprit_index = culprits_.size();
      const Value floor = full_like(subject, lowest(subject.dtype()));
      culprits_.push_back(amax(where(operands[0], floor, subject), dims));
    }
    const Value ok = all(operands[0], dims);
    const Value code = where(ok, constant(builder_, 0, {DType::Int32, {}}), checks_.size());
    status_ = status_ ? where(passed_, code, status_) : code;
    passed_ = passed_ ? passed_ & ok : ok;
  }

  const Graph& graph_;
  const std::vector<bool>& settled_;
  // The partial writes, and the commits that they make up.
  std::vector<bool> gated_in_parts_;
  Builder builder_;
  std::size_t checks_seen_ = 0;
  std::vector<LoweredCheck> checks_;
  std::vector<Value> culprits_;
  Value status_;
  Value passed_;  // Whether every check so far has; null before the first.
};

}  // namespace

const Op& commit_op() {
  // Never destroyed: the destructor of a user's static may still run an op.
  static const auto* const op =
      new Op{.op_type_name = "commit",
             .inputs = {"next", "previous"},
             .outputs = {"result"},
             .infer = [](std::span<const Type> inputs, const Attributes&) {
               return std::vector{inputs[0]};
             }};
  return *op;
}

std::string LoweredCheck::describe(Number culprit) const {
  std::string text = message;
  constexpr std::string_view kText = "{text}";
  if (const auto* number = std::get_if<std::int64_t>(&culprit); number && text.ends_with(kText)) {
    return text.erase(text.size() - kText.size()) + failure_text(*number);
  }
  const std::size_t place = text.find("{}");
  if (place == std::string::npos) return text;
  if (const auto* integer = std::get_if<std::int64_t>(&culprit)) {
    return text.replace(place, 2, format_text("{}", *integer));
  }
  const double real = std::get<double>(culprit);
  return text.replace(place, 2,
                      culprit_type == DType::Float64 ? format_text("{}", real)
                                                     : format_text("{}", static_cast<float>(real)));
}

CheckedGraph lower_checks(Graph graph, const std::vector<bool>& settled) {
  if (!graph.has_checks() && std::ranges::none_of(graph.nodes(), is_commit)) {
    return {std::move(graph), {}};
  }
  return Lowering(graph, settled).run();
}

}  // namespace weft::ir
