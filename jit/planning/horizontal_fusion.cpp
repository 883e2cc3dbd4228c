#include "jit/planning/horizontal_fusion.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "jit/planning/scheduling.h"
#include "jit/planning/waves.h"

namespace weft::compiler {
namespace {

// A kernel that waits for its bundle keeps its operands alive. Before the last call, while
// activations fill memory, only one with operands this small may wait.
constexpr std::size_t kMaxDelayedBytes = std::size_t{64} << 10;
// A bundle takes sizes as arguments, which costs little only in an element-wise kernel at the end.
// Others are bundled when a wave is wider than a model's branches are, as a list of parameters is.
constexpr std::size_t kMinWideWave = 8;

class HorizontalFuser {
 public:
  HorizontalFuser(FusedProgram& fused, const ir::Graph& graph, const Target& target)
      : ops_(std::exchange(fused.ops, {})),
        ordered_(fused.ops),
        graph_(graph),
        aliases_(fused.aliases),
        target_(target),
        results_(output_tensors(graph, aliases_)) {}

  void run() {
    if (target_.launch_bytes > 0) {
      std::set<loop::TensorId> prepared;
      while (hoist_parameter_kernels(prepared)) {
      }
    }
    const std::vector<Positions> units = find_units();
    const Waves waves(as_wave_ops(units));
    for (std::size_t wave = 0; wave < waves.count(); ++wave) {
      const bool wide = waves.members(wave).size() >= kMinWideWave;
      Positions candidates;
      for (const std::size_t unit : waves.members(wave)) {
        const loop::Nest& nest = ops_[units[unit][0]].nest.value();
        const bool gains = !nest.is_scan_or_scatter() &&
                           (wide ? nest.passes() <= 1 : wave == 0 && nest.passes() == 0);
        if (gains && units[unit].size() == 1) candidates.push_back(units[unit][0]);
      }
      find_alike(candidates);
    }
    std::vector<bool> bundled;
    for (const Positions& unit : units) {
      bundled.push_back(!ops_[unit[0]].shared_kernels.empty());
      find_alike(unit);
    }
    for (const std::vector<std::size_t>& run : waves.order(bundled)) {
      Positions members;
      for (const std::size_t unit : run)
        std::ranges::copy(units[unit], std::back_inserter(members));
      const auto shared = std::ranges::stable_partition(
          members, [&](std::size_t i) { return ops_[i].shared_kernels.empty(); });
      std::for_each(members.begin(), shared.begin(),
                    [&](std::size_t i) { ordered_.push_back(std::move(ops_[i])); });
      add_bundle(shared);
    }
  }

 private:
  using Positions = std::vector<std::size_t>;  // In the program.

  bool is_within(loop::TensorId tensor, std::size_t bytes) const {
    return likely_at_most(graph_.type(tensor).bytes(), bytes);
  }

  // Whether it would keep much memory alive by waiting. A narrow copy of a result that it writes
  // does not count where launches are dear: that is how a parameter's gradient comes under
  // autocast.
  bool holds_memory(const loop::Nest& nest) const {
    const auto is_narrow_copy = [&](loop::TensorId tensor) {
      return target_.launch_bytes > 0 && nest.reductions.empty() &&
             std::ranges::any_of(nest.stores, [&](const loop::Store& store) {
               return results_.contains(store.tensor) &&
                      likely_less(graph_.type(tensor).bytes(), graph_.type(store.tensor).bytes());
             });
    };
    return std::ranges::any_of(nest.loaded_tensors(), [&](loop::TensorId tensor) {
      return graph_.producer(tensor) != nullptr && !is_within(tensor, kMaxDelayedBytes) &&
             !is_narrow_copy(tensor);
    });
  }

  // Many layers prepare a parameter: they cast it, or make a batch norm's coefficients. Where a
  // launch costs more than the work, all those that are alike go first, together. They may read
  // what is `prepared` in that way already, and add to it. False if there are none.
  bool hoist_parameter_kernels(std::set<loop::TensorId>& prepared) {
    std::set<loop::TensorId> written;
    const auto is_ready = [&](loop::TensorId tensor) {
      return (graph_.producer(tensor) == nullptr || prepared.contains(tensor)) &&
             !written.contains(tensor) && is_within(tensor, 2 * target_.launch_bytes);
    };
    const auto is_fresh = [&](loop::TensorId tensor) {
      return graph_.producer(tensor) != nullptr && !written.contains(tensor) &&
             !prepared.contains(tensor) && is_within(tensor, target_.launch_bytes);
    };
    Positions early;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      const FusedOp& op = ops_[i];
      const std::vector<loop::TensorId> writes = writes_of(op);
      if (op.node == nullptr && op.nest.value().passes() == 0 && !concatenation_of(op) &&
          std::ranges::all_of(writes, is_fresh) &&
          std::ranges::all_of(reads_of(op, aliases_), is_ready)) {
        early.push_back(i);
      }
      written.insert(writes.begin(), writes.end());
    }
    if (early.size() < kMinWideWave) return false;
    find_alike(early);
    std::vector<FusedOp> rest;
    early.clear();
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      if (ops_[i].shared_kernels.empty()) {
        rest.push_back(std::move(ops_[i]));
        continue;
      }
      early.push_back(i);
      std::ranges::copy(writes_of(ops_[i]), std::inserter(prepared, prepared.end()));
    }
    add_bundle(early);
    ops_ = std::move(rest);
    return !early.empty();
  }

  // The memory of the concatenation that `op` writes a piece of, if it does.
  std::optional<loop::TensorId> concatenation_of(const FusedOp& op) const {
    if (!op.nest || op.nest->stores.empty()) return std::nullopt;
    const loop::TensorId stored = op.nest->stores[0].tensor;
    return aliases_.is_piece[stored] ? std::optional(stored) : std::nullopt;
  }

  // What moves as a whole: one op, or the pieces of a concatenation that follow one another. Those
  // can run in any order, so they are bundled among themselves.
  std::vector<Positions> find_units() const {
    std::vector<Positions> units;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      const auto whole = concatenation_of(ops_[i]);
      if (i == 0 || !whole || whole != concatenation_of(ops_[i - 1])) units.emplace_back();
      units.back().push_back(i);
    }
    return units;
  }

  std::vector<Waves::Op> as_wave_ops(const std::vector<Positions>& units) const {
    std::vector<Waves::Op> wave_ops(units.size());
    bool calls_follow = false;
    for (std::size_t unit = units.size(); unit-- > 0;) {
      Waves::Op& whole = wave_ops[unit];
      whole.may_wait = true;
      for (const std::size_t i : units[unit]) {
        const FusedOp& op = ops_[i];
        const bool is_call = op.node != nullptr;
        if (is_call || (calls_follow && holds_memory(op.nest.value()))) whole.may_wait = false;
        calls_follow |= is_call;
        whole.footprint.add(footprint_of(op, aliases_));
      }
    }
    return wave_ops;
  }

  // Sets the shared kernels of those `members` that have one in common with another. The instances
  // of a launch have fixed numbers of tasks.
  void find_alike(Positions members) {
    std::erase_if(members, [&](std::size_t i) {
      return !ops_[i].nest || !ops_[i].nest->points().is_constant();
    });
    if (members.size() < 2) return;
    std::map<Hash, int> users;
    for (const std::size_t i : members) {
      scratch_.resize(graph_.value_count());
      for (const KernelWork& work :
           schedule_nest(ops_[i].nest.value(), {}, target_, /*generic=*/true, scratch_)) {
        const Hash kernel = hash_of(lower(work.nest, work.schedule, work.split_atom).kernel);
        ++users[kernel];
        ops_[i].shared_kernels.push_back(kernel);
      }
    }
    for (const std::size_t i : members) {
      std::vector<Hash>& kernels = ops_[i].shared_kernels;
      if (std::ranges::all_of(kernels, [&](Hash kernel) { return users[kernel] == 1; }))
        kernels.clear();
    }
  }

  void add_bundle(std::span<const std::size_t> members) {
    ++bundles_;
    for (const std::size_t i : members) ordered_.emplace_back(std::move(ops_[i])).bundle = bundles_;
  }

  std::vector<FusedOp> ops_;
  std::vector<FusedOp>& ordered_;
  const ir::Graph& graph_;
  const Aliases& aliases_;
  const Target& target_;
  std::set<loop::TensorId> results_;
  std::vector<ir::Size> scratch_;  // For kernels that are lowered on trial.
  std::size_t bundles_ = 0;
};

}  // namespace

void fuse_horizontally(FusedProgram& fused, const ir::Graph& graph, const Target& target) {
  HorizontalFuser(fused, graph, target).run();
}

}  // namespace weft::compiler
