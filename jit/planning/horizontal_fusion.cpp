#include "jit/planning/horizontal_fusion.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "jit/planning/scheduling.h"
#include "jit/planning/waves.h"
#include "runtime/base/check.h"

namespace weft::compiler {
namespace {

using loop::Nest;
using loop::TensorId;

// A kernel that waits for its batch keeps its operands alive. Before the last library call, while
// activations fill memory, only one with operands this small may wait.
constexpr std::size_t kMaxDelayedBytes = std::size_t{64} << 10;
// A batch takes sizes as arguments, which costs little only in an element-wise kernel at the end.
// Others are batched when a wave is wider than a model's branches are, as a list of parameters is.
constexpr std::size_t kMinWideWave = 8;
// An H100 moves this much in 2 us, which is an estimate of what a launch costs it.
constexpr std::size_t kMaxPreparedBytes = std::size_t{6} << 20;

// Adds the instance of `other` to a launch of the same kernel.
void join(Launch& launch, Launch other) {
  auto& instances = std::get<KernelWork>(launch.work);
  instances.push_back(std::move(std::get<KernelWork>(other.work)[0]));
  launch.reads.merge(other.reads);
  launch.writes.merge(other.writes);
  ir::LaunchReport& report = launch.report;
  report.name = format_text("{}, {} sets of tensors", instances[0].kernel.name, instances.size());
  for (std::string& op : other.report.ops) {
    if (std::ranges::count(report.ops, op) == 0) report.ops.push_back(std::move(op));
  }
  report.bytes_read += other.report.bytes_read;
  report.bytes_written += other.report.bytes_written;
  report.flops += other.report.flops;
  report.transposes |= other.report.transposes;
}

class Batcher {
 public:
  Batcher(const ir::Graph& graph, const Aliases& aliases, const Target& target,
          const CallPlanner& calls)
      : graph_(graph), aliases_(aliases), target_(target), maker_(graph, aliases, target, calls) {}

  Launches run(std::vector<FusedOp> ops, bool generic_sizes) && {
    if (target_.gpu) add_preparations(ops);
    const std::vector<Ops> units = find_units(ops);
    const Waves waves(footprints_of(ops, units));
    std::vector<Parts> parts(ops.size());
    for (std::size_t wave = 0; wave < waves.count(); ++wave) {
      const bool wide = waves.members(wave).size() >= kMinWideWave;
      Ops candidates;
      for (const std::size_t unit : waves.members(wave)) {
        const Nest& nest = std::get<Nest>(ops[units[unit][0]].work);
        const bool gains =
            wide ? !nest.ordered && nest.passes() <= 1 : wave == 0 && nest.passes() == 0;
        if (gains && units[unit].size() == 1) candidates.push_back(units[unit][0]);
      }
      find_alike(ops, candidates, parts);
    }
    std::vector<bool> batched;
    for (const Ops& unit : units) {
      batched.push_back(!parts[unit[0]].empty());
      find_alike(ops, unit, parts);
    }

    for (const std::vector<std::size_t>& run : waves.order(batched)) {
      Ops members;
      for (const std::size_t unit : run)
        std::ranges::copy(units[unit], std::back_inserter(members));
      for (const std::size_t i : members) {
        if (parts[i].empty())
          std::ranges::move(maker_.make(ops[i], generic_sizes), std::back_inserter(list_));
      }
      add_batches(members, parts);
    }
    return {std::move(list_), maker_.bytes()};
  }

 private:
  // Positions in the program.
  using Ops = std::vector<std::size_t>;
  // A nest's launches, each with its kernel's hash.
  using Parts = std::vector<std::pair<Hash, Launch>>;

  bool reads_large_intermediate(const Nest& nest) const {
    return std::ranges::any_of(nest.exprs, [&](const loop::Expr& expr) {
      return expr.kind == loop::Expr::Kind::Load && graph_.producer(expr.source) != nullptr &&
             maker_.bytes()[expr.source] > kMaxDelayedBytes;
    });
  }

  // Many layers prepare a parameter: they cast it, or make a batch norm's coefficients. Where a
  // launch costs more than the work, all those that are alike go first, together, and leave `ops`.
  void add_preparations(std::vector<FusedOp>& ops) {
    std::set<TensorId> written;
    const auto is_small_input = [&](TensorId tensor) {
      return graph_.producer(tensor) == nullptr && !written.contains(tensor) &&
             maker_.bytes()[tensor] <= kMaxPreparedBytes;
    };
    const auto is_small_result = [&](TensorId tensor) {
      return graph_.producer(tensor) != nullptr && !written.contains(tensor) &&
             maker_.bytes()[tensor] <= kMaxPreparedBytes;
    };
    Ops early;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const Nest* nest = std::get_if<Nest>(&ops[i].work);
      const std::vector<TensorId> writes = writes_of(ops[i]);
      if (nest != nullptr && ops[i].product == nullptr && nest->passes() == 0 &&
          !concatenation_of(ops[i]) && std::ranges::all_of(writes, is_small_result) &&
          std::ranges::all_of(reads_of(ops[i], aliases_), is_small_input)) {
        early.push_back(i);
      }
      written.insert(writes.begin(), writes.end());
    }
    if (early.size() < kMinWideWave) return;
    std::vector<Parts> parts(ops.size());
    find_alike(ops, early, parts);
    add_batches(early, parts);
    std::vector<FusedOp> rest;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (parts[i].empty()) rest.push_back(std::move(ops[i]));
    }
    ops = std::move(rest);
  }

  // The memory of the concatenation that `op` writes a piece of, if it does.
  std::optional<TensorId> concatenation_of(const FusedOp& op) const {
    const auto* nest = std::get_if<Nest>(&op.work);
    if (nest == nullptr || nest->stores.empty()) return std::nullopt;
    const TensorId stored = nest->stores[0].tensor;
    return aliases_.is_piece[stored] ? std::optional(stored) : std::nullopt;
  }

  // What moves as a whole: one op, or the pieces of a concatenation that follow one another. Those
  // can run in any order, so they batch among themselves.
  std::vector<Ops> find_units(const std::vector<FusedOp>& ops) const {
    std::vector<Ops> units;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const auto whole = concatenation_of(ops[i]);
      if (i == 0 || !whole || whole != concatenation_of(ops[i - 1])) units.emplace_back();
      units.back().push_back(i);
    }
    return units;
  }

  std::vector<Footprint> footprints_of(const std::vector<FusedOp>& ops,
                                       const std::vector<Ops>& units) const {
    std::vector<Footprint> footprints(units.size());
    bool calls_follow = false;
    for (std::size_t unit = units.size(); unit-- > 0;) {
      Footprint& footprint = footprints[unit];
      footprint.may_wait = true;
      for (const std::size_t i : units[unit]) {
        const Nest* nest = std::get_if<Nest>(&ops[i].work);
        const bool is_call = nest == nullptr || ops[i].product != nullptr;
        if (is_call || (calls_follow && reads_large_intermediate(*nest)))
          footprint.may_wait = false;
        calls_follow |= is_call;
        std::ranges::copy(reads_of(ops[i], aliases_), std::back_inserter(footprint.reads));
        std::ranges::copy(writes_of(ops[i]), std::back_inserter(footprint.writes));
      }
    }
    return footprints;
  }

  // Sets the parts of those `members` that can share a kernel with another.
  void find_alike(const std::vector<FusedOp>& ops, const Ops& members, std::vector<Parts>& parts) {
    if (members.size() < 2) return;
    std::map<Hash, int> users;
    for (const std::size_t i : members) {
      for (Launch& launch : maker_.make(ops[i], /*generic=*/true)) {
        const Hash kernel = loop::hash_of(std::get<KernelWork>(launch.work)[0].kernel);
        ++users[kernel];
        parts[i].emplace_back(kernel, std::move(launch));
      }
    }
    const auto is_alone = [&](const auto& part) { return users[part.first] == 1; };
    for (const std::size_t i : members) {
      if (std::ranges::all_of(parts[i], is_alone)) parts[i].clear();
    }
  }

  // One launch for each kernel of `members`, with the first halves of split reductions first.
  void add_batches(const Ops& members, std::vector<Parts>& parts) {
    for (const std::size_t from_end : {2, 1}) {
      std::map<Hash, std::size_t> positions;
      for (const std::size_t i : members) {
        if (parts[i].size() < from_end) continue;
        auto& [kernel, launch] = parts[i][parts[i].size() - from_end];
        const auto [entry, is_new] = positions.try_emplace(kernel, list_.size());
        if (is_new) {
          list_.push_back(std::move(launch));
        } else {
          join(list_[entry->second], std::move(launch));
        }
      }
    }
  }

  const ir::Graph& graph_;
  const Aliases& aliases_;
  const Target& target_;
  LaunchMaker maker_;
  std::vector<Launch> list_;
};

}  // namespace

Launches make_launches(const ir::Graph& graph, FusedProgram& fused, const ir::Signature& signature,
                       const Target& target, const CallPlanner& calls) {
  return Batcher(graph, fused.aliases, target, calls)
      .run(std::move(fused.ops), signature.generic_sizes);
}

}  // namespace weft::compiler
