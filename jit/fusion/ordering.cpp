#include "jit/fusion/ordering.h"

#include <algorithm>
#include <map>
#include <set>

#include "jit/fusion/inliner.h"

namespace weft::compiler {
namespace {

using ir::ValueId;

// A normalisation and its activation are about this many expressions.
constexpr std::size_t kMaxRecomputedSize = 16;

class Ordering {
 public:
  Ordering(const LaidOutGraph& laid_out, const Aliases& aliases, const Stages& stages,
           const Grouping& grouping)
      : laid_out_(laid_out),
        graph_(laid_out.graph),
        aliases_(aliases),
        stages_(stages),
        grouping_(grouping),
        groups_(grouping_.groups),
        group_of_(stages_.list.size()),
        recomputed_(groups_.size()),
        reads_(groups_.size()),
        successors_(groups_.size()),
        stored_(aliases_.required) {
    for (const auto& input : aliases_.overwrites) {
      if (input) overwritten_.insert(*input);
    }
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const int stage : groups_[group].stages) group_of_[stage] = group;
    }
    for (std::size_t group = 0; group < groups_.size(); ++group) find_reads(group);
  }

  // Orders each update after the other readers of its input. Where one cannot be, adds to
  // `constraints` and returns false.
  bool order_updates(FusionConstraints& constraints) {
    bool ordered = true;
    for (std::size_t index = 0; index < stages_.list.size(); ++index) {
      const Stage& stage = stages_.list[index];
      const auto old = aliases_.overwrites[stage.value()];
      if (!old) continue;
      const std::size_t writer = group_of_[index];
      const std::set<std::size_t>& readers = readers_[*old];
      const bool safe = stage.stands_alone
                            ? !stage.reads_own_target
                            : reads_only_its_own_element(groups_[writer], stage, *old);
      if (!safe || reaches_any(writer, readers)) {
        constrain(stage, constraints);
        ordered = false;
        continue;
      }
      for (const std::size_t reader : readers) {
        if (reader != writer) successors_[reader].insert(writer);
      }
    }
    return ordered;
  }

  // Stays as close to the program's order as the dependencies allow.
  FusedProgram finish() && {
    std::vector<int> waiting(groups_.size());
    for (const auto& successors : successors_) {
      for (const std::size_t successor : successors) ++waiting[successor];
    }
    std::set<std::size_t> ready;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      if (waiting[group] == 0) ready.insert(group);
    }
    FusedProgram program{.aliases = aliases_, .refusals = grouping_.refusals};
    while (!ready.empty()) {
      const std::size_t group = ready.extract(ready.begin()).value();
      FusedOp& op = program.ops.emplace_back(build(group));
      for (const int stage : groups_[group].stages)
        op.computes.push_back(stages_.list[stage].value());
      op.reads.assign(reads_[group].begin(), reads_[group].end());
      for (const std::size_t successor : successors_[group]) {
        if (--waiting[successor] == 0) ready.insert(successor);
      }
    }
    WEFT_ASSERT(program.ops.size() == groups_.size());
    return program;
  }

 private:
  // The cheapest remedy first: to store what is about to be written.
  void constrain(const Stage& stage, FusionConstraints& constraints) const {
    const std::vector<ValueId>& operands = stage.node->inputs;
    if (!stage.stands_alone) {
      constraints.stored.insert(operands[0]);
      WEFT_ASSERT(constraints.unfused.insert(stage.value()).second);
    } else if (stage.reads_own_target && !constraints.stored.contains(operands[1])) {
      constraints.stored.insert(operands.begin() + 1, operands.end());
    } else {
      WEFT_ASSERT(graph_.producer(aliases_.memory(stage.value())) == nullptr);
      constraints.rewritten.insert(aliases_.memory(stage.value()));
    }
  }

  bool is_member(std::size_t group, ValueId value) const {
    return stages_.index[value] >= 0 && group_of_[stages_.index[value]] == group;
  }

  // Whether a stored value is cheaper to compute again than to load, because the kernel reads all
  // its large sources anyway. That is how a ReLU's gradient gets its mask from the batch norm's
  // input.
  bool is_recomputable(std::size_t group, ValueId value) const {
    if (stages_.index[value] < 0 || !aliases_.required[value]) return false;
    const Stage& stage = stages_.list[stages_.index[value]];
    if (stage.stands_alone || stages_.list[groups_[group].stages[0]].stands_alone ||
        stage.domain.reduces() || stage.size > kMaxRecomputedSize ||
        !same(stage.domain.extents, groups_[group].domain.extents)) {
      return false;
    }
    return std::ranges::all_of(stage.reads, [&](const Access& read) {
      if (overwritten_.contains(read.value) || recomputed_[group].contains(read.value))
        return false;
      const bool small = likely_less(graph_.type(read.value).shape.numel(), stage.domain.points());
      return small || (same(read.pattern, stage.write) && reads_[group].contains(read.value));
    });
  }

  void find_reads(std::size_t group) {
    std::set<ValueId>& reads = reads_[group];
    for (const int stage : groups_[group].stages) {
      for (const Access& read : stages_.list[stage].reads) {
        if (!is_member(group, read.value)) reads.insert(read.value);
      }
    }
    for (const ValueId value : std::set(reads)) {
      if (!is_recomputable(group, value)) continue;
      recomputed_[group].insert(value);
      reads.erase(value);
      for (const Access& read : stages_.list[stages_.index[value]].reads) reads.insert(read.value);
    }
    for (const ValueId value : reads) {
      stored_[value] = true;
      readers_[value].insert(group);
      if (stages_.index[value] >= 0) successors_[group_of_[stages_.index[value]]].insert(group);
    }
  }

  bool reads_only_its_own_element(const Group& group, const Stage& update, ValueId old) const {
    return std::ranges::all_of(group.stages, [&](int index) {
      const Stage& member = stages_.list[index];
      return std::ranges::all_of(member.reads, [&](const Access& read) {
        return read.value != old ||
               same(group.widen(member, read.pattern), group.widen(update, update.write));
      });
    });
  }

  bool reaches_any(std::size_t from, const std::set<std::size_t>& targets) const {
    std::vector<bool> seen(groups_.size());
    std::vector<std::size_t> pending = {from};
    while (!pending.empty()) {
      const std::size_t group = pending.back();
      pending.pop_back();
      for (const std::size_t successor : successors_[group]) {
        if (targets.contains(successor)) return true;
        if (!seen[successor]) pending.push_back(successor);
        seen[successor] = true;
      }
    }
    return false;
  }

  FusedOp build(std::size_t index) const {
    const Group& group = groups_[index];
    const Stage& first = stages_.list[group.stages[0]];
    if (first.is_call) {
      const auto site = laid_out_.calls.find(first.value());
      return {.node = first.node,
              .site = site == laid_out_.calls.end() ? std::nullopt : std::optional(site->second),
              .origin = first.node->origin};
    }

    loop::Nest nest;
    std::vector<loop::Index> all_axes;
    std::vector<loop::Index> kept_axes;
    for (std::size_t axis = 0; axis < group.domain.extents.size(); ++axis) {
      all_axes.push_back(nest.add_axis(group.domain.extents[axis], group.domain.reduced[axis]));
      if (!group.domain.reduced[axis]) kept_axes.push_back(all_axes.back());
    }
    Inliner inliner(laid_out_, aliases_, nest, [&](ValueId value) {
      return stages_.index[value] >= 0 && !recomputed_[index].contains(value);
    });
    for (const int member : group.stages) {
      const Stage& stage = stages_.list[member];
      const bool everywhere = group.is_per_element(stage);
      const bool in_loop =
          everywhere && group.domain.reduces() && (stage.stands_alone || !stage.domain.reduces());
      for (auto& [value, address, expr, condition] :
           inliner.define(stage.value(), everywhere ? all_axes : kept_axes)) {
        if (!stored_[value]) continue;
        nest.stores.push_back(
            {aliases_.memory(value), std::move(address), expr, in_loop, condition});
      }
    }
    for (loop::Expr& expr : nest.exprs) {
      if (expr.kind == loop::Expr::Kind::Load) expr.source = aliases_.memory(expr.source);
    }
    loop::coalesce_axes(nest);
    return {.nest = std::move(nest), .origin = first.node->origin};
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const Aliases& aliases_;
  const Stages& stages_;
  const Grouping& grouping_;
  const std::vector<Group>& groups_;
  std::vector<std::size_t> group_of_;  // Of each stage.
  std::vector<std::set<ValueId>> recomputed_;
  std::vector<std::set<ValueId>> reads_;  // From memory.
  std::vector<std::set<std::size_t>> successors_;
  std::vector<bool> stored_;
  std::map<ValueId, std::set<std::size_t>> readers_;
  std::set<ValueId> overwritten_;
};

}  // namespace

std::optional<FusedProgram> order_groups(const LaidOutGraph& laid_out, const Aliases& aliases,
                                         const Stages& stages, const Grouping& grouping,
                                         FusionConstraints& constraints) {
  Ordering ordering(laid_out, aliases, stages, grouping);
  if (!ordering.order_updates(constraints)) return std::nullopt;
  return std::move(ordering).finish();
}

}  // namespace weft::compiler
