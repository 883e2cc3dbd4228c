#include "jit/passes/loop_motion.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "autograd/batching_rules.h"
#include "jit/passes/call_site.h"
#include "jit/passes/rewrite.h"
#include "tracer/ir/origin.h"
#include "tracer/ops/common/loop_builder.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using autograd::Batched;
using ir::Primitive;
using ir::Size;
using ir::Value;
using ir::ValueId;

// A value may be stacked if it is at most this many times the slices that a step reads and writes.
// An LSTM's gates are 4 times its output.
constexpr std::int64_t kMaxStackedGrowth = 16;
// With this many rows a product of packed weights is at its full speed in the loop too, and there
// its result stays in the cache.
constexpr std::int64_t kRowsAtFullSpeed = 32;

// What a value of the body depends on.
enum class Depends : std::uint8_t { OnConstants, OnSequences, OnCarries };

struct ValuePlan {
  Depends depends = Depends::OnConstants;
  bool feeds_carry = false;
  // Where it can be computed, for all steps at once.
  bool can_precede = false;
  bool should_precede = false;
  bool should_follow = false;
  // The elements of the largest tensor that it is a view or an element-wise function of.
  Size source_elements;
  // Where it is needed.
  bool before = false;
  bool inside = false;
  bool after = false;
};

class LoopMotion {
 public:
  LoopMotion(ir::Builder& builder, const ir::Node& loop, const ir::Graph& body,
             std::span<const Value> operands, const std::vector<bool>& wanted, const Target& target)
      : builder_(builder),
        form_(form_of(loop)),
        origin_(loop.origin),
        body_(body),
        operands_(operands),
        wanted_(wanted),
        target_(target),
        plans_(body.value_count()),
        outside_(body.value_count()),
        is_sum_(form_.carries) {}

  std::vector<Value> run() && {
    std::vector<Value> results(wanted_.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ir::Type& type = body_.type(body_.outputs()[i]);
      if (!form_.steps.is(0) && !type.shape.has_zero()) continue;
      results[i] =
          form_.is_carry(i) ? operands_[i] : constant(builder_, 0, stacked(type, form_.steps));
      wanted_[i] = false;
    }
    find_budget();
    find_dependences();
    find_sums();
    find_carries();
    find_movable();
    find_needs();
    compute_outside(&ValuePlan::before);
    const std::vector<Value> carries = run_loop();
    compute_outside(&ValuePlan::after);
    builder_.set_origin(origin_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!wanted_[i]) continue;
      results[i] = !form_.is_carry(i) ? stack_of(body_.outputs()[i])
                   : is_sum_[i]       ? operands_[i] + sum_over_steps(term_of(i))
                                      : carries[i];
    }
    return results;
  }

 private:
  const ir::Type& type(ValueId value) const { return body_.type(value); }
  bool is_fixed(ValueId value) const { return plans_[value].depends == Depends::OnConstants; }
  bool is_small(ValueId value) const { return likely_at_most(type(value).bytes(), budget_); }

  void find_budget() {
    for (std::size_t i = form_.carries; i < form_.carries + form_.sequences; ++i) {
      budget_ += type(body_.inputs()[i]).bytes();
    }
    for (std::size_t i = form_.carries; i < wanted_.size(); ++i) {
      if (wanted_[i]) budget_ += type(body_.outputs()[i]).bytes();
    }
    budget_ *= kMaxStackedGrowth;
  }

  // The one slice of a sequence that is known to repeat it, or null.
  Value only_slice(Value sequence) const {
    const ir::Node* node = builder_.graph().producer(sequence.id());
    const bool repeats =
        node != nullptr &&
        (node->is(Primitive::Constant) ||
         (node->is(Primitive::Broadcast) && builder_.graph().type(node->inputs[0]).shape[0].is(1)));
    if (!repeats || form_.steps.is(0)) return {};
    return reshape(ir::ops::slice(sequence, 0, 0, 1), unstacked(sequence.type()).shape);
  }

  void find_dependences() {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const ValueId input = body_.inputs()[i];
      const Value repeated = form_.is_sequence(i) ? only_slice(operands_[i]) : Value();
      const bool mapped = form_.is_sequence(i) && !repeated;
      plans_[input] = {.depends = form_.is_carry(i) ? Depends::OnCarries
                                  : mapped          ? Depends::OnSequences
                                                    : Depends::OnConstants,
                       .can_precede = !form_.is_carry(i),
                       .should_precede = !form_.is_carry(i),
                       .source_elements = type(input).shape.numel()};
      if (!form_.is_carry(i)) outside_[input] = {repeated ? repeated : operands_[i], mapped};
    }
    for (const ir::Node& node : body_.nodes()) {
      Depends depends = Depends::OnConstants;
      for (const ValueId input : node.inputs) depends = std::max(depends, plans_[input].depends);
      for (const ValueId output : node.outputs) plans_[output].depends = depends;
    }
  }

  ValueId term_of(std::size_t carry) const {
    const std::vector<ValueId>& terms = body_.producer(body_.outputs()[carry])->inputs;
    return terms[terms[0] == body_.inputs()[carry] ? 1 : 0];
  }

  // The values whose sums over the steps give that of `value`. None if it is summed as it is.
  std::span<const ValueId> linear_parts(ValueId value) const {
    const ir::Node* node = body_.producer(value);
    const bool is_linear =
        node != nullptr &&
        (node->is(Primitive::Add) || node->is(Primitive::Reshape) || node->is(Primitive::Permute) ||
         node->is(Primitive::ReduceSum) || node->is(Primitive::Neg) || widens_half(body_, *node));
    return is_linear && !is_stacked_anyway(value) ? node->inputs : std::span<const ValueId>();
  }

  bool is_stacked_anyway(ValueId value) const { return factors_.contains(value); }

  // The operands whose stacks give the sum of a product, or of a scatter into zeros, in one go.
  std::span<const ValueId> factors_of(ValueId value) const {
    const ir::Node* node = body_.producer(value);
    if (node == nullptr || is_stacked_anyway(value)) return {};
    if (node->is(Primitive::Matmul)) return node->inputs;
    const ir::Node* blank =
        node->is(Primitive::ScatterAdd) ? body_.producer(node->inputs[0]) : nullptr;
    const std::optional<Number> fill = blank ? constant_number(*blank) : std::nullopt;
    return fill && as_real(*fill) == 0 ? std::span(node->inputs).subspan(1)
                                       : std::span<const ValueId>();
  }

  // Appends what sum_over_steps() needs the stacks of. False if that is too much.
  bool collect_terms(ValueId value, std::vector<ValueId>& stacks, int& visits_left) const {
    if (--visits_left < 0) return false;
    if (const auto parts = linear_parts(value); !parts.empty()) {
      return std::ranges::all_of(
          parts, [&](ValueId part) { return collect_terms(part, stacks, visits_left); });
    }
    const std::span<const ValueId> factors =
        factors_of(value).empty() ? std::span(&value, 1) : factors_of(value);
    stacks.insert(stacks.end(), factors.begin(), factors.end());
    return std::ranges::all_of(factors, [&](ValueId factor) { return is_small(factor); });
  }

  // A user's own sum keeps its order.
  void find_sums() {
    if (!ir::is_backward(origin_)) return;
    for (const ir::Node& node : body_.nodes()) {
      if (node.is(Primitive::Matmul)) factors_.insert(node.inputs.begin(), node.inputs.end());
    }
    std::vector<int> uses = count_uses(body_);
    for (const ValueId output : body_.outputs()) ++uses[output];
    for (std::size_t i = 0; i < form_.carries; ++i) {
      const ValueId total = body_.inputs()[i];
      const ir::Node* add = body_.producer(body_.outputs()[i]);
      if (!wanted_[i] || add == nullptr || !add->is(Primitive::Add) || uses[total] != 1 ||
          uses[add->outputs[0]] != 1 || std::ranges::count(add->inputs, total) != 1) {
        continue;
      }
      std::vector<ValueId> stacks;
      int visits_left = 64;
      is_sum_[i] = collect_terms(term_of(i), stacks, visits_left);
      for (const ValueId value : stacks) plans_[value].after |= is_sum_[i];
    }
  }

  // A carry is kept if it is wanted, or anything that is depends on it.
  void find_carries() {
    std::vector<bool> live(body_.value_count());
    for (std::size_t i = form_.carries; i < wanted_.size(); ++i) {
      plans_[body_.outputs()[i]].after |= wanted_[i];
    }
    for (std::size_t value = 0; value < live.size(); ++value) live[value] = plans_[value].after;
    for (std::size_t known = SIZE_MAX; std::exchange(known, kept_.size()) != kept_.size();) {
      for (const ir::Node& node : std::views::reverse(body_.nodes())) {
        const bool feeds = any_output(node, &ValuePlan::feeds_carry);
        if (!is_live(node, live)) continue;
        for (const ValueId input : node.inputs) {
          live[input] = true;
          plans_[input].feeds_carry |= feeds;
        }
      }
      for (std::size_t i = 0; i < form_.carries; ++i) {
        if (!live[body_.inputs()[i]] && (!wanted_[i] || is_sum_[i])) continue;
        kept_.insert(i);
        live[body_.outputs()[i]] = plans_[body_.outputs()[i]].feeds_carry = true;
      }
    }
  }

  bool any_output(const ir::Node& node, bool ValuePlan::* flag) const {
    return std::ranges::any_of(node.outputs, [&](ValueId value) { return plans_[value].*flag; });
  }

  // Whether it moves no element but by index, or only widens them for a product.
  bool is_free(const ir::Node& node) const {
    return node.inputs.empty() || node.is(Primitive::Broadcast) || node.is(Primitive::Reshape) ||
           node.is(Primitive::Permute) || widens_half(body_, node) ||
           (node.is(Primitive::Slice) && is_fixed(node.inputs[1]));
  }

  bool multiplies_by_weights(const ir::Node& node) const {
    return is_product(node) && is_fixed(node.inputs[0]) != is_fixed(node.inputs[1]);
  }

  bool can_batch(const ir::Node& node) const {
    const Primitive primitive = node.primitive();
    return is_small(node.outputs[0]) &&
           (is_free(node) || multiplies_by_weights(node) || ir::is_elementwise(primitive) ||
            primitive == Primitive::Gather ||
            (primitive >= Primitive::ReduceSum && primitive <= Primitive::Moments));
  }

  bool is_slow_by_steps(const ir::Node& product) const {
    const ir::Extents& shape = type(product.outputs[0]).shape;
    return target_.launch_bytes > 0 || !product.is(Primitive::Matmul) ||
           may_exceed(kRowsAtFullSpeed,
                      is_fixed(product.inputs[1]) ? shape[shape.size() - 2] : shape.back());
  }

  void find_movable() {
    for (const ir::Node& node : body_.nodes()) {
      const auto all_inputs = [&](bool ValuePlan::* flag) {
        return std::ranges::all_of(node.inputs, [&](ValueId value) { return plans_[value].*flag; });
      };
      const ValueId first = node.outputs[0];
      const Size elements = type(first).shape.numel();
      const bool is_lazy = is_free(node) || ir::is_elementwise(node.primitive());
      Size source = is_lazy ? 0 : elements;
      for (const ValueId input : node.inputs) {
        if (is_lazy) source = max(source, plans_[input].source_elements);
      }
      const bool can_precede = node.op->primitive && all_inputs(&ValuePlan::can_precede) &&
                               (is_fixed(first) || can_batch(node));
      // A function of a broadcast or of a number is cheaper to compute again than to store.
      const bool is_worth_keeping =
          !is_free(node) && (!is_lazy || (!elements.is(1) && likely_at_most(elements, source)));
      const bool gains = is_fixed(first) ? is_worth_keeping
                                         : multiplies_by_weights(node) &&
                                               (plans_[first].after || is_slow_by_steps(node));
      const bool follows_moved = std::ranges::any_of(node.inputs, [&](ValueId input) {
        return plans_[input].should_follow && !is_view_of_stack(input);
      });
      const bool should_follow = !can_precede && can_batch(node) &&
                                 ((is_free(node) && !node.is(Primitive::Slice)) ||
                                  (!any_output(node, &ValuePlan::feeds_carry) &&
                                   (multiplies_by_weights(node) || follows_moved)));
      for (const ValueId output : node.outputs) {
        ValuePlan& plan = plans_[output];
        plan.source_elements = source;
        plan.can_precede = can_precede;
        plan.should_precede = can_precede && gains;
        plan.should_follow = should_follow;
      }
    }
  }

  // Whether no work leaves the loop with it.
  bool is_view_of_stack(ValueId value) const {
    while (plans_[value].should_follow && is_free(*body_.producer(value))) {
      value = body_.producer(value)->inputs[0];
    }
    return !plans_[value].should_follow;
  }

  void find_needs() {
    for (const std::size_t i : kept_) plans_[body_.outputs()[i]].inside = true;
    const auto settle = [&](ValueId value) {
      ValuePlan& plan = plans_[value];
      if (plan.after && !plan.should_follow) {
        plan.after = false;
        (plan.can_precede ? plan.before : plan.inside) = true;
        if (!plan.can_precede) stacked_.push_back(value);
      }
      // A product that is computed for all steps is not computed at each as well.
      const ir::Node* node = body_.producer(value);
      plan.should_precede |= plan.before && node != nullptr && is_product(*node);
      plan.before |= plan.inside && plan.should_precede;
    };
    for (const ir::Node& node : std::views::reverse(body_.nodes())) {
      std::ranges::for_each(node.outputs, settle);
      for (const ValueId input : node.inputs) {
        plans_[input].before |= any_output(node, &ValuePlan::before);
        plans_[input].after |= any_output(node, &ValuePlan::after);
        plans_[input].inside |= runs_inside(node);
      }
    }
    std::ranges::for_each(body_.inputs(), settle);
  }

  bool runs_inside(const ir::Node& node) const {
    return std::ranges::any_of(node.outputs, [&](ValueId value) {
      return plans_[value].inside && !plans_[value].should_precede;
    });
  }

  void compute_outside(bool ValuePlan::* when) {
    for (const ir::Node& node : body_.nodes()) {
      if (!any_output(node, when)) continue;
      builder_.set_origin(node.origin);
      std::vector<Batched> batched;
      std::vector<Value> plain;
      for (const ValueId input : node.inputs) {
        batched.push_back(outside_[input]);
        plain.push_back(outside_[input].value);
      }
      const bool mapped = std::ranges::any_of(batched, &Batched::mapped);
      const std::vector<Value> results =
          mapped ? autograd::apply_batching_rule({builder_, body_, node, batched, form_.steps})
                 : copy_node(builder_, node, plain);
      for (std::size_t i = 0; i < results.size(); ++i)
        outside_[node.outputs[i]] = {results[i], mapped};
    }
  }

  // Gives the last carries.
  std::vector<Value> run_loop() {
    builder_.set_origin(origin_);
    ir::LoopBuilder loop(builder_, form_.steps, form_.reverse);
    std::vector<Value> inside(body_.value_count());
    for (const std::size_t i : kept_) inside[body_.inputs()[i]] = loop.carry(operands_[i]);
    const auto value_of = [&](ValueId id) {
      if (!plans_[id].should_precede) return inside[id];
      const auto [value, mapped] = outside_[id];
      return mapped ? loop.each_of(value) : loop.constant(value);
    };
    for (const ir::Node& node : body_.nodes()) {
      if (!runs_inside(node)) continue;
      std::vector<Value> inputs;
      for (const ValueId input : node.inputs) inputs.push_back(value_of(input));
      loop.body().set_origin(node.origin);
      const std::vector<Value> results = copy_node(loop.body(), node, inputs);
      for (std::size_t i = 0; i < results.size(); ++i) inside[node.outputs[i]] = results[i];
    }
    for (const std::size_t i : kept_)
      loop.pass_on(inside[body_.inputs()[i]], value_of(body_.outputs()[i]));
    std::ranges::sort(stacked_);
    std::vector<std::size_t> places;
    for (const ValueId value : stacked_) places.push_back(loop.stack(value_of(value)));

    const ir::LoopBuilder::Results results = std::move(loop).finish();
    for (std::size_t i = 0; i < places.size(); ++i)
      outside_[stacked_[i]] = {results.stacks[places[i]], true};
    std::vector<Value> carries(form_.carries);
    auto next = results.carries.begin();
    for (const std::size_t i : kept_) carries[i] = *next++;
    return carries;
  }

  Value stack_of(ValueId value) const { return for_each_example(outside_[value], form_.steps); }

  // The stack of `value`, with the steps merged into its dimension `dim`.
  Value merged_stack(ValueId value, std::int64_t dim) const {
    ir::Extents shape = type(value).shape;
    shape[dim] *= form_.steps;
    return reshape(autograd::move_dim(stack_of(value), 0, dim), shape);
  }

  Value sum_over_steps(ValueId value) const {
    const ir::Node* node = body_.producer(value);
    if (const auto parts = linear_parts(value); !parts.empty()) {
      std::vector<Value> sums;
      for (const ValueId part : parts) sums.push_back(sum_over_steps(part));
      return copy_node(builder_, *node, sums)[0];
    }
    const std::span<const ValueId> factors = factors_of(value);
    if (factors.empty()) return sum(stack_of(value), {0});
    if (node->is(Primitive::Matmul)) {
      const auto last = static_cast<std::int64_t>(type(value).rank()) - 1;
      const Value a = merged_stack(factors[0], last);
      return matmul(a, merged_stack(factors[1], last - 1));
    }
    const auto dim = node->attribute<std::int64_t>("dim");
    return builder_.apply(Primitive::ScatterAdd,
                          {constant(builder_, 0, type(value)), merged_stack(factors[0], dim),
                           merged_stack(factors[1], dim)},
                          {dim});
  }

  ir::Builder& builder_;
  ir::LoopForm form_;
  std::string_view origin_;
  const ir::Graph& body_;
  std::span<const Value> operands_;
  std::vector<bool> wanted_;
  const Target& target_;
  Size budget_;  // The bytes of the largest value that may be stacked.
  // These two are by value of the body.
  std::vector<ValuePlan> plans_;
  std::vector<Batched> outside_;
  std::vector<bool> is_sum_;    // By carry: whether it is summed after the loop.
  std::set<ValueId> factors_;   // Of the body's products.
  std::set<std::size_t> kept_;  // The carries that stay.
  std::vector<ValueId> stacked_;
};

}  // namespace

std::vector<Value> with_least_loop(ir::Builder& builder, const ir::Node& loop,
                                   const ir::Graph& body, std::span<const Value> operands,
                                   const std::vector<bool>& wanted, const Target& target) {
  return LoopMotion(builder, loop, body, operands, wanted, target).run();
}

}  // namespace weft::compiler
