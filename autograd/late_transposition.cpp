// Derivatives of ops whose best definitions depend on their sizes, such as an adaptive pool.
//
// A derivative serves all sizes, and so would have the most general definition even where the sizes
// never change. But these ops are linear in each operand that takes a gradient, so that their
// backward passes need nothing from their forward ones. The gradient is therefore an op of its own,
// which differentiates the definition when it is expanded. The derivatives of that op are again
// one of the two.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "autograd/pull_back.h"
#include "autograd/rules.h"
#include "tracer/ops/common/op_table.h"

namespace weft::autograd {
namespace {

using namespace ir;

// The last input is the result's gradient, and the last attribute says whose gradient is wanted.
// That operand only gives its type.
Value transposed_definition(const Op& op, std::span<const Value> inputs,
                            const Attributes& attributes) {
  const std::span<const Value> operands = inputs.first(inputs.size() - 1);
  const auto wanted = static_cast<std::size_t>(std::get<std::int64_t>(attributes.back()));
  std::vector<Type> types;
  for (const Value value : operands) types.push_back(value.type());
  const auto needs_gradient = std::make_unique<bool[]>(types.size());
  needs_gradient[wanted] = true;
  return pull_back(graph_of_call(op, types, Attributes(attributes.begin(), attributes.end() - 1)),
                   operands, {needs_gradient.get(), types.size()}, inputs.last(1))[wanted];
}

Op transposed_op(const Op& op) {
  Op result{.op_type_name = op.op_type_name + "_transposed",
            .inputs = {{"operands", ArgTuple::Arity::Variadic}, "gradient"},
            .outputs = {"result"},
            .attributes = op.attributes};
  result.attributes.push_back(attribute<std::int64_t>("operand"));
  result.infer = [](std::span<const Type> inputs, const Attributes& attributes) {
    return std::vector{inputs[std::get<std::int64_t>(attributes.back())]};
  };
  result.define = [&op](Builder& /*builder*/, std::span<const Value> inputs,
                        const Attributes& attributes) {
    return std::vector{transposed_definition(op, inputs, attributes)};
  };
  return result;
}

struct Transposable {
  const Op* op;
  Op transposed;
};

// Null unless `op` is one of a pair.
const Transposable* find_transposable(const Op& op) {
  // Never destroyed: the destructor of a user's static may still run an op.
  static const auto* const pairs = [] {
    auto* made = new std::vector<Transposable>;
    for (const char* name : {"adaptive_avg_pool_1d", "adaptive_avg_pool_2d", "adaptive_avg_pool_3d",
                             "interpolate", "diagonal", "einsum", "tensordot", "mm", "bmm"}) {
      made->push_back({&find_op(name), transposed_op(find_op(name))});
    }
    return made;
  }();
  const auto found = std::ranges::find_if(
      *pairs, [&](const Transposable& pair) { return &op == pair.op || &op == &pair.transposed; });
  return found == pairs->end() ? nullptr : &*found;
}

}  // namespace

bool is_transposed_late(const Op& op) { return find_transposable(op) != nullptr; }

// The sum of the op's result times a cotangent is linear in each operand and in the cotangent. The
// op and its transpositions each leave one of those out, and so does each gradient, with the node's
// own gradient in the place that the node left out.
void late_transposition_rule(const Step& step) {
  const ir::Node& node = step.node();
  const auto& [op, transposed] = *find_transposable(*node.op);
  Attributes attributes = node.attributes;
  std::size_t cotangent = node.inputs.size();
  std::size_t left_out = cotangent;
  if (node.op == &transposed) {
    left_out = static_cast<std::size_t>(std::get<std::int64_t>(attributes.back()));
    attributes.pop_back();
    --cotangent;
  }
  const auto gradient_of = [&](std::size_t wanted) {
    Builder& builder = step.gradient().builder();
    std::vector<Value> inputs;
    for (std::size_t i = 0; i < (wanted == cotangent ? cotangent : cotangent + 1); ++i) {
      inputs.push_back(i == wanted     ? constant(builder, 0, step.input_type(i))
                       : i == left_out ? step.gradient()
                                       : step.input(i));
    }
    if (wanted == cotangent) return builder.apply(*op, inputs, attributes).front();
    Attributes with_operand = attributes;
    with_operand.emplace_back(static_cast<std::int64_t>(wanted));
    return builder.apply(transposed, inputs, with_operand).front();
  };
  // The last operand first, as for the Matmul primitive.
  for (std::size_t wanted = node.inputs.size(); wanted-- > 0;) {
    if (wanted != left_out) step.give(wanted, [&] { return gradient_of(wanted); });
  }
}

}  // namespace weft::autograd
