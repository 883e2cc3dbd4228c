#include "jit/fusion/stages.h"

#include <algorithm>
#include <ranges>

#include "jit/fusion/inliner.h"
#include "jit/passes/call_site.h"
#include "tracer/ops/common/math.h"

namespace weft::compiler {
namespace {

using ir::Primitive;
using ir::Size;
using ir::ValueId;

// Work is counted in additions. Around 8 of them per element hide behind the memory traffic.
constexpr std::int64_t kFreeWork = 8;
// Work that is repeated for each window over an element, or for each element of a broadcast.
constexpr std::int64_t kWindowedWork = 4;
constexpr std::int64_t kBroadcastWork = 2;
// Two consumers that recompute a value from k tensors read 2k; storing it moves k + 2.
constexpr std::size_t kMaxRecomputedTensors = 2;
// From this many updates, computing them in vectors repays a launch.
constexpr std::int64_t kLongScatter = 16'384;
// Bounds the code of a stage, and the depth to which inlining recurses.
constexpr std::int64_t kMaxInlinedNodes = 200;
// Each level multiplies the size of an index by about the rank. Transposing and reshaping a tensor
// of rank 3 ten times over took 0.1 s to compile as one kernel, and twelve times 1.1 s.
constexpr int kMaxNestedDivisions = 5;

std::int64_t work_of(const ir::Node& node) {
  const Primitive primitive = node.primitive();
  if (is_view(node) || node.inputs.empty()) return 0;
  if (primitive == Primitive::RandomBits) return 100;
  if (primitive == Primitive::Sqrt || primitive == Primitive::Div) return 3;
  return ir::is_approximate(primitive) || primitive == Primitive::Rem ? 12 : 1;
}

// Whether it is a reshape that merges dimensions, whose coordinates then come from divisions.
bool divides_index(const ir::Graph& graph, const ir::Node& node) {
  if (!node.is(Primitive::Reshape)) return false;
  const ir::Extents& from = graph.type(node.inputs[0]).shape;
  const ir::Extents& to = graph.type(node.outputs[0]).shape;
  ir::Extents kept = strides_of(to, Layout::row_major(to.size()).order);
  kept.push_back(1);
  kept.push_back(from.numel());
  return std::ranges::any_of(
      strides_of(from, Layout::row_major(from.size()).order), [&](Size stride) {
        return std::ranges::none_of(kept, [&](Size other) { return same(stride, other); });
      });
}

// How a value is used, looking through views.
struct Demand {
  int consumers = 0;
  bool broadcast = false;
  bool windowed = false;
  // Whether a gather reads much of it, in an order that only the run knows.
  bool shuffled = false;
  // Whether a long scatter into one line reads it, which it does an element at a time.
  bool serial = false;
};

bool is_long_serial_scatter(const ir::Graph& graph, const ir::Node& node) {
  if (!is_scatter(node.primitive()) || node.is(Primitive::ScatterDistinct)) return false;
  const ir::Extents& index = graph.type(node.inputs[1]).shape;
  return same(index.numel(), index[node.attribute<std::int64_t>("dim")]) &&
         likely_less(kLongScatter, index.numel());
}

std::vector<Demand> find_demands(const ir::Graph& graph, const Aliases& aliases) {
  std::vector<Demand> demands(graph.value_count());
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    const std::set<ValueId> operands(node.inputs.begin(), node.inputs.end());
    for (const ValueId operand : operands) {
      Demand passed{.consumers = 1};
      if (is_view(node) && operand == node.inputs[0] && !aliases.required[node.outputs[0]]) {
        passed = demands[node.outputs[0]];
      }
      Demand& demand = demands[operand];
      demand.consumers += passed.consumers;
      demand.broadcast |= passed.broadcast || node.is(Primitive::Broadcast);
      const bool gathers = node.is(Primitive::Gather) && operand == node.inputs[0];
      const Size gathered = gathers ? graph.type(node.outputs[0]).shape.numel() : 0;
      const Size elements = graph.type(operand).shape.numel();
      demand.windowed |= passed.windowed || node.is(Primitive::Unfold) ||
                         (gathers && likely_less(elements, gathered));
      demand.shuffled |= passed.shuffled || (gathers && likely_at_most(elements, 2 * gathered));
      demand.serial |=
          passed.serial || (operand != node.inputs[0] && is_long_serial_scatter(graph, node));
    }
  }
  return demands;
}

// What it takes to compute one element of a value where it is used.
struct Recipe {
  std::int64_t work = 0;
  std::int64_t nodes = 0;
  // Those of them that compute scalars, and so are not repeated when a sum is unrolled.
  std::int64_t scalar_nodes = 0;
  // How many reshapes that divide its index lie, one behind another, between it and memory.
  int nested_divisions = 0;
  // The tensors in memory that it reads at full size: not through a broadcast.
  std::set<ValueId> tensors;
  // Whether one of those is a stage, in whose kernel this value could be computed for nothing.
  bool follows_stage = false;
};

Recipe recipe_of(const LaidOutGraph& laid_out, const ir::Node& node,
                 const std::vector<Recipe>& recipes) {
  Recipe recipe{work_of(node), 1};
  for (const ValueId operand : std::set<ValueId>(node.inputs.begin(), node.inputs.end())) {
    const Recipe& part = recipes[operand];
    recipe.nodes += part.nodes;
    recipe.scalar_nodes +=
        laid_out.graph.type(operand).rank() == 0 ? part.nodes : part.scalar_nodes;
    recipe.nested_divisions = std::max(recipe.nested_divisions, part.nested_divisions);
    // What is left inline under a broadcast is mostly invariant, and leaves the inner loop.
    if (node.is(Primitive::Broadcast)) continue;
    recipe.work += part.work;
    recipe.tensors.insert(part.tensors.begin(), part.tensors.end());
    recipe.follows_stage |= part.follows_stage;
  }
  if (divides_index(laid_out.graph, node)) ++recipe.nested_divisions;
  if (is_reduction(node) && is_unrolled(laid_out, node)) {
    const Iteration terms = terms_of(laid_out, node);
    const std::int64_t count = ir::count_over(terms.shape, terms.reduced).pinned();
    recipe.work *= count;
    recipe.nodes += (recipe.nodes - recipe.scalar_nodes) * (count - 1);
  }
  return recipe;
}

bool is_worth_storing(const Recipe& recipe, const Demand& demand, Size elements) {
  if (recipe.work == 0) return false;
  // A scalar made of numbers alone, such as a learning rate, is hoisted out of every loop.
  if (recipe.tensors.empty() && elements.is(1)) return false;
  if (demand.broadcast && !recipe.tensors.empty()) {
    return recipe.follows_stage || recipe.work > kBroadcastWork || demand.consumers > 1;
  }
  // Recomputing it at gathered positions would chain one gather's index to the next's, as in the
  // steps of a sort, and make every load a scattered one.
  if (demand.shuffled && demand.consumers > 1 && recipe.follows_stage) return true;
  if (demand.serial && recipe.work > kFreeWork) return true;
  if (demand.windowed) return recipe.work > kWindowedWork || recipe.tensors.size() > 1;
  return (demand.consumers > 1 || demand.broadcast) &&
         (recipe.work > kFreeWork || recipe.tensors.size() > kMaxRecomputedTensors);
}

Pattern pattern_of(const loop::Nest& nest, const loop::Index& address) {
  ir::Extents strides;
  for (const loop::Axis& axis : nest.axes) strides.push_back(address.coefficient(axis.atom));
  const auto used = std::ranges::count_if(strides, [](Size stride) { return !stride.is(0); });
  if (!address.offset.is(0) || std::cmp_not_equal(used, address.terms.size())) return std::nullopt;
  return strides;
}

// Inlines the stage on trial, to see what it reads and how.
void describe(const LaidOutGraph& laid_out, const Aliases& aliases, const std::vector<int>& index,
              Stage& stage) {
  if (stage.is_call) {
    for (const ValueId operand : stage.node->inputs) stage.reads.push_back({aliases.root[operand]});
    return;
  }
  stage.domain = iteration_of(laid_out, aliases, stage.value()).domain();
  loop::Nest nest;
  std::vector<loop::Index> axes;
  for (std::size_t axis = 0; axis < stage.domain.extents.size(); ++axis) {
    axes.push_back(nest.add_axis(stage.domain.extents[axis], stage.domain.reduced[axis]));
  }
  Inliner inliner(laid_out, aliases, nest, [&](ValueId value) { return index[value] >= 0; });
  const loop::Index written = inliner.define(stage.value(), axes)[0].address;
  stage.write = pattern_of(nest, written);
  stage.size = nest.exprs.size();
  const auto target =
      writes_in_part(aliases, *stage.node) ? aliases.overwrites[stage.value()] : std::nullopt;
  if (target) stage.reads.push_back({*target});
  for (const loop::Expr& expr : nest.exprs) {
    if (expr.kind != loop::Expr::Kind::Load || expr.source == stage.value()) continue;
    const auto varies = [&](const loop::Axis& axis) {
      return nest.depends_on(expr.index, axis.atom);
    };
    stage.reads.push_back({expr.source, pattern_of(nest, expr.index),
                           !nest.axes.empty() && std::ranges::none_of(nest.axes, varies)});
    stage.reads_own_target |=
        expr.source == target && (nest.is_scan_or_scatter() || expr.index != written);
  }
}

}  // namespace

Stages choose_stages(const LaidOutGraph& laid_out, const Aliases& aliases,
                     const std::set<ValueId>& forced) {
  const ir::Graph& graph = laid_out.graph;
  const std::vector<Demand> demands = find_demands(graph, aliases);
  std::vector<Recipe> recipes(graph.value_count());
  for (const ValueId input : graph.inputs()) {
    if (!aliases.is_number[input]) recipes[input].tensors = {input};
  }

  Stages stages{.index = std::vector<int>(graph.value_count(), -1)};
  int calls = 0;
  for (const ir::Node& node : graph.nodes()) {
    const ValueId value = node.outputs[0];
    if (graph.type(value).shape.has_zero()) continue;
    const Size elements = graph.type(value).shape.numel();
    const bool is_call = is_opaque(node);
    const bool alone = is_call || ir::is_scan(node.primitive()) || writes_in_part(aliases, node);
    recipes[value] = recipe_of(laid_out, node, recipes);
    const bool is_stage =
        alone || aliases.required[value] || forced.contains(value) ||
        (is_reduction(node) && !is_unrolled(laid_out, node)) ||
        // A view may be far larger than its source, so it is the last to be stored.
        recipes[value].nodes > kMaxInlinedNodes * (is_view(node) ? 2 : 1) ||
        recipes[value].nested_divisions > kMaxNestedDivisions ||
        (!is_view(node) && is_worth_storing(recipes[value], demands[value], elements));
    if (!is_stage) continue;

    Stage stage{.node = &node, .is_call = is_call, .stands_alone = alone, .calls_before = calls};
    describe(laid_out, aliases, stages.index, stage);
    for (const ValueId output : node.outputs) {
      stages.index[output] = static_cast<int>(stages.list.size());
      recipes[output] = {.tensors = {output}, .follows_stage = !alone};
    }
    stages.list.push_back(std::move(stage));
    calls += is_call ? 1 : 0;
  }
  return stages;
}

std::string to_string(const Stages& stages) {
  std::string text;
  for (const Stage& stage : stages.list) {
    text += format_text("%{} = {} of {} over {}, reading", stage.value(),
                        stage.node->op->op_type_name, stage.node->origin, stage.domain.extents);
    for (const Access& read : stage.reads) {
      text += format_text(" %{}{}", read.value, read.pattern ? to_string(*read.pattern) : "");
    }
    text += stage.stands_alone ? ", alone\n" : "\n";
  }
  return text;
}

}  // namespace weft::compiler
