#include "jit/planning/launches.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "jit/planning/calls.h"
#include "jit/planning/flops.h"
#include "jit/planning/waves.h"
#include "kernels/collective_call.h"
#include "tracer/collectives.h"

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

// Whether the nest reads and writes whole tensors in different orders.
bool transposes(const Nest& nest, const std::vector<std::size_t>& bytes) {
  if (nest.axes.empty()) return false;
  const auto points = static_cast<std::size_t>(nest.count(false) * nest.count(true));
  return std::ranges::any_of(nest.exprs, [&](const loop::Expr& expr) {
    return expr.kind == loop::Expr::Kind::Load &&
           bytes[expr.source] == points * element_size(expr.dtype) &&
           expr.index.coefficient(nest.axes.back().atom) > 1;
  });
}

void note_origins(ir::LaunchReport& report, const Nest& nest, std::string_view otherwise) {
  const auto note = [&](std::string_view origin) {
    if (std::ranges::count(report.ops, origin) == 0) report.ops.emplace_back(origin);
  };
  for (const loop::Expr& expr : nest.exprs) {
    if (!expr.origin.empty()) note(expr.origin);
  }
  if (report.ops.empty()) note(otherwise);
}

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

class LaunchMaker {
 public:
  LaunchMaker(const LaidOutGraph& laid_out, const Homes& homes, const ir::Signature& signature,
              Backend& backend)
      : laid_out_(laid_out),
        graph_(laid_out.graph),
        homes_(homes),
        signature_(signature),
        backend_(backend),
        target_(backend.target()) {
    for (ir::ValueId value = 0; std::cmp_less(value, graph_.value_count()); ++value) {
      launches_.bytes.push_back(graph_.type(value).bytes());
    }
  }

  Launches run(std::vector<FusedOp> ops) && {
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
        if (parts[i].empty()) add_alone(ops[i]);
      }
      add_batches(members, parts);
    }
    return std::move(launches_);
  }

 private:
  // Positions in the program.
  using Ops = std::vector<std::size_t>;
  // A nest's launches, each with its kernel's hash.
  using Parts = std::vector<std::pair<Hash, Launch>>;

  TensorId add_scratch(std::size_t bytes) {
    launches_.bytes.push_back(bytes);
    return static_cast<TensorId>(launches_.bytes.size()) - 1;
  }

  loop::Schedule schedule(const Nest& nest, bool generic) const {
    return loop::choose_schedule(loop::workload_of(nest), target_, generic,
                                 /*may_split=*/nest.passes() == 1);
  }

  bool reads_large_intermediate(const Nest& nest) const {
    return std::ranges::any_of(nest.exprs, [&](const loop::Expr& expr) {
      return expr.kind == loop::Expr::Kind::Load && graph_.producer(expr.source) != nullptr &&
             launches_.bytes[expr.source] > kMaxDelayedBytes;
    });
  }

  // Many layers prepare a parameter: they cast it, or make a batch norm's coefficients. Where a
  // launch costs more than the work, all those that are alike go first, together, and leave `ops`.
  void add_preparations(std::vector<FusedOp>& ops) {
    std::set<TensorId> written;
    const auto is_small_input = [&](TensorId tensor) {
      return graph_.producer(tensor) == nullptr && !written.contains(tensor) &&
             launches_.bytes[tensor] <= kMaxPreparedBytes;
    };
    const auto is_small_result = [&](TensorId tensor) {
      return graph_.producer(tensor) != nullptr && !written.contains(tensor) &&
             launches_.bytes[tensor] <= kMaxPreparedBytes;
    };
    Ops early;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      const Nest* nest = std::get_if<Nest>(&ops[i].work);
      const std::vector<TensorId> writes = writes_of(ops[i]);
      if (nest != nullptr && ops[i].product == nullptr && nest->passes() == 0 &&
          !concatenation_of(ops[i]) && std::ranges::all_of(writes, is_small_result) &&
          std::ranges::all_of(reads_of(ops[i], homes_), is_small_input)) {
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
    return homes_.is_piece[stored] ? std::optional(stored) : std::nullopt;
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
        std::ranges::copy(reads_of(ops[i], homes_), std::back_inserter(footprint.reads));
        std::ranges::copy(writes_of(ops[i]), std::back_inserter(footprint.writes));
      }
    }
    return footprints;
  }

  void add_alone(const FusedOp& op) {
    if (const auto* node = std::get_if<const ir::Node*>(&op.work)) {
      if (ir::is_collective(**node)) return add_collective(**node);
      return launches_.list.push_back(launch_of(**node, /*adds_bias=*/false));
    }
    if (op.product != nullptr) return add_with_epilogue(op);
    std::ranges::move(launches_of(op, signature_.generic_sizes),
                      std::back_inserter(launches_.list));
  }

  // Sets the parts of those `members` that can share a kernel with another.
  void find_alike(const std::vector<FusedOp>& ops, const Ops& members, std::vector<Parts>& parts) {
    if (members.size() < 2) return;
    std::map<Hash, int> users;
    for (const std::size_t i : members) {
      for (Launch& launch : launches_of(ops[i], /*generic=*/true)) {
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
        const auto [entry, is_new] = positions.try_emplace(kernel, launches_.list.size());
        if (is_new) {
          launches_.list.push_back(std::move(launch));
        } else {
          join(launches_.list[entry->second], std::move(launch));
        }
      }
    }
  }

  void describe(Launch& launch, const Nest& nest, std::string_view origin) const {
    note_origins(launch.report, nest, origin);
    // A slice of a tensor counts as the slice.
    const auto points = static_cast<std::size_t>(nest.count(false) * nest.count(true));
    std::map<TensorId, std::size_t> loaded;
    for (const loop::Expr& expr : nest.exprs) {
      if (expr.kind == loop::Expr::Kind::Load)
        loaded[expr.source] += points * element_size(expr.dtype);
    }
    for (const auto& [tensor, bytes] : loaded) {
      launch.reads.insert(tensor);
      launch.report.bytes_read += std::min(bytes, launches_.bytes[tensor]);
    }
    for (const loop::Store& store : nest.stores) {
      launch.writes.insert(store.tensor);
      launch.report.bytes_written += std::min(points * element_size(nest.exprs[store.value].dtype),
                                              launches_.bytes[store.tensor]);
    }
    launch.report.flops += flops_of(nest);
    launch.report.transposes |= transposes(nest, launches_.bytes);
  }

  Launch launch_of(const Nest& nest, loop::LoweredNest lowered, std::string_view origin) const {
    Launch launch;
    Shape extents;
    for (const loop::Axis& axis : nest.axes) extents.push_back(axis.extent);
    launch.report.name = format_text("{} {}", lowered.kernel.name, extents);
    launch.report.kind = nest.reductions.empty() ? "elementwise" : "reduction";
    describe(launch, nest, origin);
    launch.work.emplace<KernelWork>().push_back(std::move(lowered));
    return launch;
  }

  // One, or two for a reduction that is split.
  std::vector<Launch> launches_of(const FusedOp& op, bool generic) {
    Nest nest = std::get<Nest>(op.work);
    const std::int64_t owners = loop::scatter_owners(loop::workload_of(nest), target_);
    if (nest.destination && owners > 1) loop::share_destinations(nest, owners);
    const loop::Schedule chosen = schedule(nest, generic);
    std::vector<Launch> made;
    if (chosen.splits == 1) {
      made.push_back(launch_of(nest, loop::lower(nest, chosen), op.origin));
      return made;
    }

    const loop::SplitNest parts =
        loop::split_reduction(nest, chosen.splits, static_cast<TensorId>(launches_.bytes.size()));
    for (const DType dtype : parts.scratch) {
      add_scratch(static_cast<std::size_t>(chosen.splits * nest.count(false)) *
                  element_size(dtype));
    }
    made.push_back(
        launch_of(parts.partial, loop::lower(parts.partial, chosen, parts.split_atom), op.origin));
    const loop::Schedule merging = loop::choose_schedule(loop::workload_of(parts.final), target_,
                                                         generic, /*may_split=*/false);
    made.push_back(launch_of(parts.final, loop::lower(parts.final, merging), op.origin));
    return made;
  }

  Launch launch_of(const ir::Node& node, bool adds_bias) {
    const auto [call, problem, a, b] =
        plan_call(laid_out_, homes_, node, signature_, backend_, adds_bias);
    if (call == nullptr) fail("{}: no algorithm for {}", node.origin, problem);
    const TensorId out = node.outputs[0];
    return {.work = LibraryWork{call, a, b, out, add_scratch(call->workspace_bytes())},
            .reads = {a, b},
            .writes = {out},
            .report = {.kind = node.is(ir::Primitive::Matmul) ? "matmul" : "convolution",
                       .name = format_text("{}, by {}", problem, call->name()),
                       .ops = {std::string(node.origin)},
                       .bytes_read = launches_.bytes[a] + launches_.bytes[b],
                       .bytes_written = launches_.bytes[out],
                       .flops = flops_of(graph_, node)}};
  }

  // The tensors other than `result` that lie as it does.
  std::vector<TensorId> companions_of(const Nest& nest, TensorId result) const {
    std::set<TensorId> found;
    const auto note = [&](TensorId tensor, const loop::Index& address) {
      const bool alike = launches_.bytes[tensor] == launches_.bytes[result];
      if (tensor != result && alike && nest.is_linear(address)) found.insert(tensor);
    };
    for (const loop::Expr& expr : nest.exprs) {
      if (expr.kind == loop::Expr::Kind::Load) note(expr.source, expr.index);
    }
    for (const loop::Store& store : nest.stores) note(store.tensor, store.address);
    return {found.begin(), found.end()};
  }

  void add_with_epilogue(const FusedOp& op) {
    const Nest& nest = std::get<Nest>(op.work);
    Launch launch = launch_of(*op.product, op.bias.has_value());
    auto& work = std::get<LibraryWork>(launch.work);
    const TensorId result = work.out;
    describe(launch, nest, op.origin);
    // The result is read from the cache, and reaches memory only if nothing takes its place.
    launch.report.bytes_read -= launches_.bytes[result];
    launch.reads.erase(result);
    if (op.bias || std::ranges::count(nest.stores, result, &loop::Store::tensor) > 0) {
      launch.report.bytes_written -= launches_.bytes[result];
    }
    if (op.bias) {
      work.bias = op.bias;
      work.out = nest.stores[0].tensor;
      launch.writes = {work.out};
    } else {
      work.epilogue.push_back(loop::lower(nest, {.lanes = work.call->epilogue_lanes()}));
      work.companions = companions_of(nest, result);
      launch.report.name += " with an epilogue";
    }
    launches_.list.push_back(std::move(launch));
  }

  // Its token has done its work by now, and takes no memory.
  void add_collective(const ir::Node& node) {
    const TensorId in = homes_.memory(node.inputs[0]);
    const TensorId out = node.outputs[0];
    auto call = std::make_shared<kernels::CollectiveCall>(
        ir::collective_of(node, graph_.type(node.inputs[0])));
    launches_.list.push_back(
        {.work =
             LibraryWork{.call = call, .a = in, .b = in, .out = out, .workspace = add_scratch(0)},
         .reads = {in},
         .writes = {out},
         .report = {.kind = "collective",
                    .name = format_text("{}, by {}", call->name(), target_.gpu ? "NCCL" : "MPI"),
                    .ops = {std::string(node.origin)},
                    .bytes_read = launches_.bytes[in],
                    .bytes_written = launches_.bytes[out]}});
  }

  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const Homes& homes_;
  const ir::Signature& signature_;
  Backend& backend_;
  Target target_;
  Launches launches_;
};

}  // namespace

Launches make_launches(const LaidOutGraph& laid_out, FusedProgram& fused,
                       const ir::Signature& signature, Backend& backend) {
  return LaunchMaker(laid_out, fused.homes, signature, backend).run(std::move(fused.ops));
}

}  // namespace weft::compiler
