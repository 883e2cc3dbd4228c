#include "jit/fusion/groups.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <string_view>

#include "jit/loop/schedule.h"

namespace weft::compiler {
namespace {

using ir::ValueId;

// Fusing across more calls than one layer's two gradients would compute results long
// before they are needed, and hold their memory meanwhile.
constexpr int kMaxCallsCrossed = 2;
// Past these a kernel compiles slowly, runs out of registers, and streams too many tensors at once.
constexpr std::size_t kMaxExpressions = 1000;
constexpr std::size_t kMaxStages = 48;
// Of the earlier readers of a tensor, only the latest few are tried as siblings.
constexpr std::size_t kMaxSiblingsTried = 4;

loop::Workload workload_of(const Domain& domain, int state_parts) {
  loop::Workload work{.kept = domain.kept().points(), .rows = domain.reduced.back()};
  work.reduced = domain.points() / work.kept;
  work.state_parts = state_parts;
  for (std::size_t axis = domain.extents.size(); axis-- > 0 && domain.reduced[axis] == work.rows;) {
    work.inner *= domain.extents[axis];
  }
  return work;
}

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const Stages& stages, const Target& target,
        const std::set<ValueId>& unfused)
      : graph_(graph), stages_(stages), target_(target), unfused_(unfused) {}

  Grouping run() && {
    for (int stage = 0; std::cmp_less(stage, stages_.list.size()); ++stage) add(stage);
    std::erase_if(groups_, [](const Group& group) { return group.stages.empty(); });
    return {std::move(groups_), {refusals_.begin(), refusals_.end()}};
  }

 private:
  const Stage& stage(int index) const { return stages_.list[index]; }

  bool may_fuse(int index) const {
    return !stage(index).stands_alone && !unfused_.contains(stage(index).value());
  }

  void add(int index) {
    const Stage& added = stage(index);
    groups_.push_back({{index}, added.domain});
    group_of_.push_back(index);
    if (!may_fuse(index)) return;

    std::set<int> producers;
    std::set<int> siblings;
    for (const Access& read : added.reads) {
      if (stages_.index[read.value] >= 0) producers.insert(stages_.index[read.value]);
      if (read.uniform || likely_less(graph_.type(read.value).shape.numel(), added.domain.points()))
        continue;
      std::vector<int>& readers = readers_[read.value];
      for (const int reader : readers | std::views::reverse | std::views::take(kMaxSiblingsTried)) {
        siblings.insert(reader);
      }
      if (readers.empty() || readers.back() != index) readers.push_back(index);
    }
    // A merge can make way for another: with a producer that stood between the two, say.
    std::map<int, std::string_view> refused;
    for (bool merged = true; merged;) {
      merged = false;
      refused.clear();
      for (const int other : std::views::reverse(producers)) {
        const auto refusal = try_merge(other, index, merged);
        if (refusal) refused[other] = *refusal;
      }
      for (const int other : std::views::reverse(siblings)) try_merge(other, index, merged);
    }
    for (const auto& [other, reason] : refused) {
      refusals_.insert(format_text("{} over {} stays apart from the {} that it reads: {}",
                                   added.node->origin, added.domain.extents,
                                   stage(other).node->origin, reason));
    }
  }

  // Returns the reason for a refusal that is worth reporting.
  std::optional<std::string_view> try_merge(int earlier, int later, bool& merged) {
    const int a = std::min(group_of_[earlier], group_of_[later]);
    const int b = std::max(group_of_[earlier], group_of_[later]);
    if (a == b || !may_fuse(earlier)) return std::nullopt;
    Group joined{.domain = groups_[groups_[a].domain.reduces() ? a : b].domain};
    std::ranges::merge(groups_[a].stages, groups_[b].stages, std::back_inserter(joined.stages));
    const auto first =
        std::ranges::find_if_not(joined.stages, [&](int index) { return can_wait(stage(index)); });
    if (first != joined.stages.end() &&
        stage(joined.stages.back()).calls_before - stage(*first).calls_before > kMaxCallsCrossed) {
      return std::nullopt;
    }
    if (const auto refusal = objection(joined)) return refusal;
    if (leads_through_another(a, b) || leads_through_another(b, a)) {
      return "another kernel must run between them";
    }
    for (const int member : groups_[b].stages) group_of_[member] = a;
    groups_[b] = {};
    groups_[a] = std::move(joined);
    merged = true;
    return std::nullopt;
  }

  // Whether it only widens a tensor, as the cast of a parameter's gradient does. That holds less
  // memory while it waits than after it has run.
  bool can_wait(const Stage& waiting) const {
    return waiting.reads.size() == 1 && !waiting.domain.reduces() &&
           likely_less(graph_.type(waiting.reads[0].value).bytes(),
                       graph_.type(waiting.value()).bytes());
  }

  std::optional<std::string_view> objection(const Group& group) const {
    const Domain kept = group.domain.kept();
    std::size_t size = 0;
    int state_parts = 0;
    bool revisits = false;
    for (const int index : group.stages) {
      const Stage& member = stage(index);
      const bool fits = member.domain.reduces()
                            ? member.domain == group.domain
                            : group.is_per_element(member) || member.domain == kept;
      if (!fits) return "they run over different shapes, or in different orders";
      size += member.size;
      if (member.domain.reduces()) state_parts += member.node->is(ir::Primitive::Moments) ? 3 : 1;
      for (const Access& read : member.reads) {
        const int source = stages_.index[read.value];
        if (!std::ranges::binary_search(group.stages, source)) continue;
        const Stage& producer = stage(source);
        if (!read.pattern ||
            !same(group.widen(member, read.pattern), group.widen(producer, producer.write))) {
          return "it reads elements other than the one just computed";
        }
        revisits |= group.is_per_element(member) &&
                    (producer.domain.reduces() || !group.is_per_element(producer));
      }
    }
    if (size > kMaxExpressions || group.stages.size() > kMaxStages ||
        state_parts > loop::kMaxStateParts) {
      return "the kernel would be too large";
    }
    if (revisits && !loop::prefers_resident(workload_of(group.domain, state_parts), target_)) {
      return "the reduction is too long for one task, so its result needs a launch boundary";
    }
    return std::nullopt;
  }

  // Whether group `to` needs group `from` by way of some third group.
  bool leads_through_another(int from, int to) const {
    std::vector<bool> seen(groups_.size());
    std::vector<int> pending = {to};
    while (!pending.empty()) {
      const int current = pending.back();
      pending.pop_back();
      for (const int member : groups_[current].stages) {
        for (const Access& read : stage(member).reads) {
          if (stages_.index[read.value] < 0) continue;
          const int source = group_of_[stages_.index[read.value]];
          if (source == from && current != to) return true;
          if (source == from || source == to || seen[source]) continue;
          seen[source] = true;
          pending.push_back(source);
        }
      }
    }
    return false;
  }

  const ir::Graph& graph_;
  const Stages& stages_;
  const Target& target_;
  const std::set<ValueId>& unfused_;
  // A group is numbered as its first stage, and is empty once merged into another.
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  std::map<ValueId, std::vector<int>> readers_;
  std::set<std::string> refusals_;
};

}  // namespace

Pattern Group::widen(const Stage& stage, const Pattern& pattern) const {
  if (!pattern || is_per_element(stage)) return pattern;
  ir::Extents strides;
  const ir::Size* next = pattern->begin();
  for (const bool reduced : domain.reduced) strides.push_back(reduced ? 0 : *next++);
  return strides;
}

Grouping form_groups(const ir::Graph& graph, const Stages& stages, const Target& target,
                     const std::set<ValueId>& unfused) {
  return Fuser(graph, stages, target, unfused).run();
}

std::string to_string(const Grouping& grouping, const Stages& stages) {
  std::string text;
  for (const Group& group : grouping.groups) {
    text += format_text("over {}:", group.domain.extents);
    for (const int stage : group.stages) text += format_text(" %{}", stages.list[stage].value());
    text += '\n';
  }
  for (const std::string& refusal : grouping.refusals) text += format_text("# {}\n", refusal);
  return text;
}

}  // namespace weft::compiler
