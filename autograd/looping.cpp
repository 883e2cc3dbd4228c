#include "autograd/looping.h"

#include <algorithm>
#include <utility>

#include "autograd/skeleton.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"

namespace weft::autograd {
namespace {

using namespace ir;

// What an input of the function is to the loop. A Start is where a view starts, and is among the
// op's sizes and not its operands. The compiler then sees that the gradients of a tensor's chunks
// make up a concatenation.
enum class Role : std::uint8_t { Carry, Sequence, Constant, Seed, Start };

struct LoopRecipe {
  std::vector<Role> roles;
  std::size_t carries = 0;
  bool reverse = false;
};

std::vector<bool> find_starts(const Graph& graph) {
  std::vector<bool> is_start(graph.value_count());
  for (const ir::Node& node : graph.nodes()) {
    const std::string_view name = base_name(*node.op);
    if (name == "slice" || name == "select" || name == "update_slice") {
      is_start[node.inputs.back()] = true;
    }
  }
  return is_start;
}

// Philox gives unrelated numbers for different keys. The multiplication keeps the steps of nested
// loops apart, which a sum alone would confuse.
Value seeds_by_step(Value seed, Size steps) {
  constexpr std::int64_t kOddMultiplier = 0x5851F42D4C957F2D;
  const Value mixed = (seed ^ (seed >> 32)) * kOddMultiplier;
  return mixed + iota(seed.builder(), 0, {DType::Int64, {steps}});
}

// The sizes are the steps, the starts, and then the skeleton's.
std::vector<Value> define_loop(const LoopRecipe& recipe, const Graph& skeleton, Builder& builder,
                               std::span<const Value> operands, std::span<const Size> sizes) {
  const Size steps = sizes[0];
  LoopBuilder loop(builder, steps, recipe.reverse);
  const Value* operand = operands.data();
  std::size_t sizes_taken = 1;
  const auto parameter = [&](Role role) {
    switch (role) {
      case Role::Carry: return loop.carry(*operand++);
      case Role::Sequence: return loop.each_of(*operand++);
      case Role::Constant: return loop.constant(*operand++);
      case Role::Seed: return loop.each_of(seeds_by_step(*operand++, steps));
      case Role::Start: break;
    }
    return constant(loop.body(), sizes[sizes_taken++], {DType::Int64, {}});
  };
  std::vector<Value> parameters;
  for (const Role role : recipe.roles) parameters.push_back(parameter(role));
  const std::vector<Value> outputs =
      inline_skeleton(skeleton, loop.body(), parameters, sizes.subspan(sizes_taken));
  std::vector<std::size_t> stacks;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    i < recipe.carries ? loop.pass_on(parameters[i], outputs[i])
                       : stacks.push_back(loop.stack(outputs[i]));
  }
  auto [results, stacked] = std::move(loop).finish();
  for (const std::size_t place : stacks) results.push_back(stacked[place]);
  return results;
}

}  // namespace

ShortVector<Variable> apply_looped(CapturedFunction function, const Looping& looping,
                                   std::span<const Variable> arguments, Device device) {
  LoopRecipe recipe{std::vector(arguments.size(), Role::Sequence), looping.carries,
                    looping.reverse};
  std::fill_n(recipe.roles.begin(), looping.carries, Role::Carry);
  const std::vector<bool> is_start = find_starts(function.graph);
  std::vector<std::int64_t> sizes = {looping.steps};
  for (auto& captured : std::exchange(function.captured, {})) {
    const Number* number = std::get_if<Number>(&captured);
    if (number != nullptr && is_start[function.graph.inputs()[recipe.roles.size()]]) {
      recipe.roles.push_back(Role::Start);
      sizes.push_back(std::get<std::int64_t>(*number));
      continue;
    }
    const bool is_seed = number != nullptr && std::ranges::count(looping.seeds, *number) > 0;
    recipe.roles.push_back(is_seed ? Role::Seed : Role::Constant);
    function.captured.push_back(std::move(captured));
  }
  Key key;
  key.add_word(looping.reverse ? 1 : 0);
  for (const Role role : recipe.roles) key.add_word(static_cast<std::uint64_t>(role));
  const auto [op, attributes] =
      skeleton_call("scan", function.graph, key, std::move(sizes),
                    [recipe](auto&&... call) { return define_loop(recipe, call...); });
  return apply(*op, function, arguments, device, attributes);
}

}  // namespace weft::autograd
