#include "jit/planning/scheduling.h"

#include <algorithm>
#include <map>
#include <utility>

#include "jit/loop/lanes.h"
#include "jit/loop/lower_block.h"
#include "jit/passes/loop_rows.h"
#include "jit/passes/rewrite.h"
#include "jit/plan/plan.h"
#include "runtime/base/arithmetic.h"
#include "runtime/cpu/thread_pool.h"
#include "tracer/ir/collectives.h"

namespace weft::compiler {
namespace {

void note_accesses(Launch& launch, const loop::Nest& nest) {
  for (const loop::TensorId tensor : nest.loaded_tensors()) launch.reads.insert(tensor);
  for (const loop::Store& store : nest.stores) launch.writes.insert(store.tensor);
}

// A product is not split: a range of it may overflow where the whole, after a 0, does not.
bool is_running_sum(const loop::Nest& nest) {
  return nest.ordered && nest.reductions.size() == 1 &&
         nest.reductions[0].kind != loop::Reduction::Kind::Product;
}

// Adds the scratch tensors of `split`'s result to `bytes`.
loop::SplitNest split_with_scratch(decltype(loop::split_reduction)& split, const loop::Nest& nest,
                                   ir::Size splits, std::vector<ir::Size>& bytes) {
  loop::SplitNest parts = split(nest, splits, static_cast<loop::TensorId>(bytes.size()));
  for (const DType dtype : parts.scratch)
    bytes.push_back(splits * nest.count(false) * element_size(dtype));
  return parts;
}

std::vector<KernelWork> scan_kernels(loop::SplitNest parts, ir::Size splits,
                                     std::string_view origin, const Target& target, bool generic) {
  std::vector<KernelWork> kernels;
  for (loop::Nest* nest : {&parts.partial, &parts.final}) {
    loop::Schedule chosen =
        choose_schedule(workload_of(*nest), target, generic, /*may_split=*/false);
    chosen.splits = splits;
    chosen.tile_axis.reset();
    kernels.push_back({std::move(*nest), chosen, parts.split_atom, origin});
  }
  // The totals may go by vectors along the axis that the scan takes an element at a time.
  if (kernels[0].nest.axes.back().reduced)
    kernels[1].schedule.split_granule = kernels[0].schedule.lanes;
  return kernels;
}

ir::Graph with_row_major_outputs(const ir::Graph& graph, std::size_t first) {
  ir::Builder builder;
  std::vector<ir::Value> outputs =
      ir::replay(graph, add_inputs_of(graph, builder),
                 [&](const ir::Node& node, std::span<const ir::Value> inputs) {
                   builder.set_origin(node.origin);
                   return copy_node(builder, node, inputs);
                 });
  for (ir::Value& output : std::span(outputs).subspan(first)) {
    output = builder.apply(ir::Primitive::WithLayout, {output},
                           {Layout::row_major(output.type().rank()).order});
  }
  return std::move(builder).finish(outputs);
}

class Scheduler {
 public:
  Scheduler(const Aliases& aliases, const LaidOutGraph& laid_out, const ir::Signature& signature,
            const Target& target, const Claims& claims, const BodyCompiler& compile_body)
      : aliases_(aliases),
        graph_(laid_out.graph),
        layouts_(laid_out.layouts),
        signature_(signature),
        target_(target),
        claims_(claims),
        compile_body_(compile_body) {
    for (ir::ValueId value = 0; std::cmp_less(value, graph_.value_count()); ++value) {
      launches_.bytes.push_back(graph_.type(value).bytes());
    }
  }

  Launches run(std::span<FusedOp> ops) && {
    while (!ops.empty()) {
      std::size_t count = 1;
      if (!ops[0].shared_kernels.empty()) {
        while (count < ops.size() && ops[count].bundle == ops[0].bundle) ++count;
        add_bundle(ops.first(count));
      } else if (ops[0].site) {
        add_feeders(ops[0].feeders);
        add_call(ops[0], /*in_chain=*/!ops[0].feeders.empty());
      } else if (ops[0].node != nullptr) {
        ops[0].is_loop() ? add_loop(*ops[0].node, ops[0].pairing) : add_collective(*ops[0].node);
      } else {
        for (KernelWork& kernel : kernels_of(ops[0], signature_.generic_sizes)) {
          add_instance(launches_.list.emplace_back(), std::move(kernel));
        }
      }
      ops = ops.subspan(count);
    }
    return std::move(launches_);
  }

 private:
  std::vector<KernelWork> kernels_of(FusedOp& op, bool generic) {
    return schedule_nest(std::move(op.nest.value()), op.origin, target_, generic, launches_.bytes);
  }

  static void add_instance(Launch& launch, KernelWork kernel) {
    note_accesses(launch, kernel.nest);
    if (kernel.merge) note_accesses(launch, kernel.merge->nest);
    std::get<KernelInstances>(launch.work).push_back(std::move(kernel));
  }

  // One launch for each kernel, with the first halves of split reductions first.
  void add_bundle(std::span<FusedOp> ops) {
    std::vector<std::vector<KernelWork>> parts;
    for (FusedOp& op : ops) parts.push_back(kernels_of(op, /*generic=*/true));
    for (const std::size_t from_end : {2, 1}) {
      std::map<Hash, std::size_t> positions;
      for (std::size_t i = 0; i < ops.size(); ++i) {
        if (parts[i].size() < from_end) continue;
        const std::size_t part = parts[i].size() - from_end;
        const auto [entry, is_new] =
            positions.try_emplace(ops[i].shared_kernels[part], launches_.list.size());
        if (is_new) launches_.list.emplace_back();
        add_instance(launches_.list[entry->second], std::move(parts[i][part]));
      }
    }
  }

  void add_feeders(std::vector<FusedOp>& feeders) {
    if (feeders.empty()) return;
    // Windows that do not fit a core's cache would gain nothing.
    const auto windows = static_cast<loop::TensorId>(launches_.bytes.size());
    launches_.bytes.emplace_back(team_size() * target_.core_cache_bytes);
    const std::size_t after_chain = launches_.list.size() + feeders.size() + 1;
    for (FusedOp& feeder : feeders) {
      const loop::TensorId handed = fed_by(feeder);
      add_call(feeder, /*in_chain=*/true);
      launches_.list.back().join = after_chain;
      auto& work = std::get<CallWork>(launches_.list.back().work);
      work.feed = {handed, graph_.type(handed).dtype, windows, target_.core_cache_bytes};
      if (work.epilogue) work.epilogue->prefetched.erase(handed);
    }
  }

  void add_call(FusedOp& op, bool in_chain) {
    CallWork work{
        .site = std::move(op.site.value()), .origin = op.origin, .results = op.node->outputs};
    const kernels::CallRef call = claims_.plan(work.site);
    if (call == nullptr) throw RefusedCall{std::move(work.site)};
    for (const ir::ValueId operand : op.node->inputs)
      work.operands.push_back(aliases_.memory(operand));
    work.workspace = static_cast<loop::TensorId>(launches_.bytes.size());
    launches_.bytes.emplace_back(call->workspace_bytes());
    if (work.site.constant && (in_chain || work.site.constant->sources.empty())) {
      (in_chain ? work.packing_room : work.packed) =
          static_cast<loop::TensorId>(launches_.bytes.size());
      launches_.bytes.emplace_back(call->packing().bytes);
    }

    Launch launch;
    for (FusedOp& step : op.preparation) {
      for (KernelWork& kernel : kernels_of(step, /*generic=*/false)) {
        note_accesses(launch, kernel.nest);
        work.preparation.push_back(std::move(kernel));
      }
    }
    if (op.prologue) {
      work.prologue_operand = op.prologue->operand;
      work.prologue =
          block_work(std::move(op.prologue->nest), op.origin, work.operands[work.prologue_operand]);
    }
    std::optional<KernelWork> merge;
    if (op.nest) {
      const bool has_sums = !op.nest->reductions.empty();
      work.epilogue = block_work(*std::move(op.nest), op.origin, work.results[0]);
      if (op.result_is_consumed) work.epilogue->consumed = work.results[0];
      if (has_sums) merge = split_sums(*work.epilogue);
      note_accesses(launch, work.epilogue->kernel.nest);
      launch.reads.erase(work.results[0]);
    }
    if (work.prologue) note_accesses(launch, work.prologue->kernel.nest);
    launch.reads.insert(work.operands.begin(), work.operands.end());
    launch.writes.insert(work.results.begin(), work.results.end());
    launch.work = std::move(work);
    launches_.list.push_back(std::move(launch));
    if (merge) add_instance(launches_.list.emplace_back(), *std::move(merge));
  }

  // The call itself fetches the tensor that it shares with the kernel.
  BlockWork block_work(loop::Nest nest, std::string_view origin, loop::TensorId shared) const {
    std::map<loop::TensorId, DType> prefetched;
    for (const loop::Expr& expr : nest.exprs) {
      if (expr.kind == loop::Expr::Kind::Load && nest.is_linear(expr.index))
        prefetched[expr.source] = expr.dtype;
    }
    for (const loop::Store& store : nest.stores) {
      if (nest.is_linear(store.address)) prefetched[store.tensor] = nest.exprs[store.value].dtype;
    }
    prefetched.erase(shared);
    const loop::Schedule chosen = block_schedule(nest, target_);
    return {{std::move(nest), chosen, {}, origin}, std::move(prefetched)};
  }

  // Leaves partial sums to the epilogue, and returns the kernel that merges them.
  KernelWork split_sums(BlockWork& epilogue) {
    // More would take long to merge.
    constexpr std::int64_t kMostSlots = 256;
    KernelWork& kernel = epilogue.kernel;
    epilogue.workers = team_size();
    // A split reduction has at least two.
    epilogue.rounds = clamp(kernel.nest.count(true) / (BlockLaunch::kRoundRows * epilogue.workers),
                            divide_up(std::int64_t{2}, epilogue.workers),
                            divide_up(kMostSlots, epilogue.workers));
    loop::SplitNest parts = split_with_scratch(loop::split_reduction, kernel.nest,
                                               epilogue.rounds * epilogue.workers, launches_.bytes);
    kernel.nest = std::move(parts.partial);
    kernel.split_atom = parts.split_atom;
    const loop::Schedule merging =
        choose_schedule(workload_of(parts.final), target_, /*generic=*/false, /*may_split=*/false);
    return {std::move(parts.final), merging, {}, kernel.origin};
  }

  // The body is a program that updates its carries in place, and gives row-major slices.
  void add_loop(const ir::Node& node, FusedOp::Pairing pairing) {
    LoopWork work{.form = form_of(node), .origin = node.origin, .results = node.outputs};
    ir::Signature signature = signature_;
    signature.inputs.clear();
    signature.updates.clear();
    Launch launch{.writes = {node.outputs.begin(), node.outputs.end()}};
    for (const ir::ValueId operand : node.inputs) {
      const std::size_t i = work.operands.size();
      work.operands.push_back(aliases_.memory(operand));
      if (work.form.is_carry(i)) signature.updates.push_back({i, i});
      if (aliases_.is_number[operand]) {
        signature.inputs.emplace_back();
        continue;
      }
      launch.reads.insert(work.operands.back());
      signature.inputs.emplace_back(work.form.is_sequence(i)
                                        ? Layout::row_major(graph_.type(operand).rank() - 1)
                                        : layouts_[operand]);
    }
    std::optional<RowSplit> split = split_by_rows(node, target_, pairing != FusedOp::Pairing::None);
    // A part's rows must lie together.
    for (std::size_t i = 0; split && i < node.inputs.size(); ++i) {
      if (split->is_divided[i] && signature.inputs[i].value().order[0] != 0) split.reset();
    }
    work.parts = split ? split->parts : 1;
    work.is_divided = split ? split->is_divided : std::vector<bool>(node.inputs.size());
    // A thread prepares weights once for all the parts that it runs, so those that are divided
    // among the parts do not count.
    InvariantInputs invariant;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      invariant.push_back(work.form.is_constant(i) && !work.is_divided[i]);
    work.body = std::make_shared<const ScheduledProgram>(
        compile_body_(with_row_major_outputs(split ? split->body : *node.body(), work.form.carries),
                      signature, invariant));
    if (pairing == FusedOp::Pairing::First) launch.join = launches_.list.size() + 2;
    launch.work = std::move(work);
    launches_.list.push_back(std::move(launch));
  }

  // Its token has done its work by now, and takes no memory.
  void add_collective(const ir::Node& node) {
    const CollectiveWork work{ir::collective_of(node, graph_.type(node.inputs[0])), node.origin,
                              aliases_.memory(node.inputs[0]), node.outputs[0]};
    launches_.list.push_back({.work = work, .reads = {work.in}, .writes = {work.out}});
  }

  const Aliases& aliases_;
  const ir::Graph& graph_;
  const std::vector<Layout>& layouts_;
  const ir::Signature& signature_;
  const Target& target_;
  const Claims& claims_;
  const BodyCompiler& compile_body_;
  Launches launches_;
};

}  // namespace

std::vector<KernelWork> schedule_nest(loop::Nest nest, std::string_view origin,
                                      const Target& target, bool generic,
                                      std::vector<ir::Size>& bytes) {
  const std::int64_t owners =
      nest.ordered && nest.destination ? scatter_owners(workload_of(nest), target) : 1;
  if (owners > 1) share_destinations(nest, owners);
  if (const ir::Size splits = is_running_sum(nest) ? scan_splits(workload_of(nest), target) : 1;
      !splits.is(1)) {
    return scan_kernels(split_with_scratch(loop::split_scan, nest, splits, bytes), splits, origin,
                        target, generic);
  }
  if (target.permutes_lanes) merge_short_axis(nest);
  const loop::Schedule chosen =
      choose_schedule(workload_of(nest), target, generic, /*may_split=*/nest.passes() == 1);
  std::vector<KernelWork> kernels;
  if (chosen.splits.is(1)) {
    kernels.push_back({std::move(nest), chosen, {}, origin});
    return kernels;
  }
  loop::SplitNest parts = split_with_scratch(loop::split_reduction, nest, chosen.splits, bytes);
  if (chosen.merges) {
    const loop::Schedule last = merging_schedule(workload_of(parts.final), chosen);
    kernels.push_back({std::move(parts.partial), chosen, parts.split_atom, origin,
                       loop::Merge{std::move(parts.final), last}});
    return kernels;
  }
  const loop::Schedule merging =
      choose_schedule(workload_of(parts.final), target, generic, /*may_split=*/false);
  kernels.push_back({std::move(parts.partial), chosen, parts.split_atom, origin});
  kernels.push_back({std::move(parts.final), merging, {}, origin});
  return kernels;
}

Launches schedule(std::vector<FusedOp> ops, const Aliases& aliases, const LaidOutGraph& laid_out,
                  const ir::Signature& signature, const Target& target, const Claims& claims,
                  const BodyCompiler& compile_body) {
  return Scheduler(aliases, laid_out, signature, target, claims, compile_body).run(ops);
}

}  // namespace weft::compiler
