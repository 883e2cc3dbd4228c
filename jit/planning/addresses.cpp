#include "jit/planning/addresses.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "jit/planning/arena.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

class PlanWriter {
 public:
  PlanWriter(const Launches& launches, const LaidOutGraph& laid_out, const Aliases& aliases)
      : launches_(launches), laid_out_(laid_out), graph_(laid_out.graph), aliases_(aliases) {}

  PlannedProgram run(const ir::Symbols& symbols) && {
    place_externals();
    place_in_arena();
    for (const Launch& launch : launches_.list) {
      plan_.steps.push_back(std::visit(
          [&](const auto& work) { return Step{place(work), launch.join}; }, launch.work));
    }
    plan_.sizes.formulas = symbols.formulas(sizes_);
    plan_.sizes.vary = !symbols.all().empty();
    return std::move(program_);
  }

 private:
  // Its number among the results of the formulas.
  std::int64_t number_of(ir::Size size) {
    const auto [entry, is_new] = size_numbers_.try_emplace(structure_of(size), sizes_.size());
    if (is_new) sizes_.push_back(size);
    return entry->second;
  }

  Operand operand(ir::Size size) {
    if (size.is_constant()) return {Operand::Source::Immediate, size.sample()};
    return {Operand::Source::Size, number_of(size)};
  }

  void add_external(loop::TensorId tensor, bool is_input) {
    places_[tensor] = {Operand::Source::External, std::ssize(plan_.externals)};
    plan_.externals.push_back({.is_buffer = !aliases_.is_number[tensor],
                               .read = is_input,
                               .bytes = operand(launches_.bytes[tensor])});
  }

  void place_externals() {
    for (const ir::ValueId input : graph_.inputs()) add_external(input, /*is_input=*/true);
    for (const ir::ValueId output : graph_.outputs()) {
      const bool is_update = graph_.producer(aliases_.memory(output)) == nullptr;
      program_.outputs.push_back(
          {laid_out_.layouts[output], operand(launches_.bytes[output]), is_update});
      if (!is_update) add_external(aliases_.memory(output), /*is_input=*/false);
    }
    for (const Launch& launch : launches_.list) {
      for (const loop::TensorId tensor : launch.writes) {
        if (places_.contains(tensor)) plan_.externals[places_[tensor].value].written = true;
      }
    }
  }

  void place_in_arena() {
    std::map<loop::TensorId, std::size_t> block_of;
    std::vector<loop::TensorId> tensors;
    std::vector<Lifetime> blocks;
    for (std::size_t step = 0; step < launches_.list.size(); ++step) {
      const Launch& launch = launches_.list[step];
      const auto use = [&](loop::TensorId tensor) {
        if (places_.contains(tensor)) return;
        const auto [entry, is_new] = block_of.try_emplace(tensor, blocks.size());
        if (is_new) {
          const auto bytes = std::max<std::int64_t>(launches_.bytes[tensor].estimate(), 0);
          blocks.push_back({static_cast<std::size_t>(bytes), step, step});
          tensors.push_back(tensor);
        }
        Lifetime& block = blocks[entry->second];
        block.last = std::max(block.last, launch.join.value_or(step + 1) - 1);
      };
      std::ranges::for_each(launch.reads, use);
      std::ranges::for_each(launch.writes, use);
      if (const auto* call = std::get_if<CallWork>(&launch.work)) use(call->workspace);
    }
    Stacking stacking = stack_blocks(blocks, plan_arena(blocks));
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const loop::TensorId tensor = tensors[stacking.order[i]];
      places_[tensor] = {Operand::Source::Arena, static_cast<std::int64_t>(i)};
      plan_.sizes.blocks.push_back(
          {operand(launches_.bytes[tensor]), {}, std::move(stacking.below[i])});
    }
  }

  std::vector<Operand> places_of(const std::vector<loop::TensorId>& tensors) const {
    std::vector<Operand> places;
    places.reserve(tensors.size());
    for (const loop::TensorId tensor : tensors) places.push_back(places_.at(tensor));
    return places;
  }

  KernelLaunch place(std::span<const KernelWork> instances) {
    const loop::Kernel& kernel = instances[0].lowered.kernel;
    const auto [entry, is_new] = kernel_numbers_.try_emplace(hash_of(kernel), plan_.kernels.size());
    if (is_new) plan_.kernels.push_back(kernel);
    KernelLaunch placed{entry->second};
    for (const KernelWork& work : instances) {
      KernelLaunch::Instance& instance = placed.instances.emplace_back();
      instance.tasks = operand(work.lowered.tasks);
      for (const auto& [tensor, word] : work.lowered.arguments) {
        instance.arguments.push_back(tensor ? places_.at(*tensor) : operand(word));
      }
    }
    return placed;
  }

  CallLaunch place(const CallWork& work) {
    kernels::Problem problem = work.site.problem([&](ir::Size size) { return number_of(size); });
    std::vector<kernels::Problem>& problems = plan_.sizes.problems;
    const auto [known, is_new] = problem_numbers_.try_emplace(hash_of(problem), problems.size());
    CallLaunch placed{.problem = known->second,
                      .results = places_of(work.results),
                      .workspace = places_.at(work.workspace),
                      .prefetched = places_of(work.prefetched)};
    if (is_new) problems.push_back(std::move(problem));
    plan_.sizes.blocks[placed.workspace.value].workspace_of = placed.problem;
    for (std::size_t i = 0; i < work.operands.size(); ++i) {
      placed.operands.push_back(place(work.operands[i], work.site.operands[i]));
    }
    if (work.epilogue) {
      placed.epilogue = place({&*work.epilogue, 1});
      placed.epilogue_lanes = work.epilogue->schedule.lanes;
    }
    if (const std::optional<ConstantOperand>& constant = work.site.constant) {
      // Inputs are the first externals.
      Preparation& preparation =
          placed.preparation.emplace(constant->position, constant->recipe, constant->sources);
      for (const KernelWork& kernel : work.preparation)
        preparation.kernels.push_back(place({&kernel, 1}));
      if (!work.preparation.empty())
        preparation.bytes = launches_.bytes[work.operands[constant->position]].pinned();
    }
    return placed;
  }

  CallOperand place(loop::TensorId tensor, const View& view) {
    const ir::Size width = element_size(view.dtype);
    CallOperand placed{places_.at(tensor), operand(view.offset * width)};
    for (const auto& [input, last, stride] : view.shifts) {
      placed.shifts.push_back(
          {places_.at(graph_.inputs()[input]), operand(last), operand(stride * width)});
    }
    return placed;
  }

  CollectiveLaunch place(const CollectiveWork& work) const {
    return {work.collective, places_.at(work.in), places_.at(work.out)};
  }

  const Launches& launches_;
  const LaidOutGraph& laid_out_;
  const ir::Graph& graph_;
  const Aliases& aliases_;
  PlannedProgram program_;
  Plan& plan_ = program_.plan;
  std::map<loop::TensorId, Operand> places_;
  std::unordered_map<Hash, std::size_t> kernel_numbers_;
  std::unordered_map<Hash, std::size_t> problem_numbers_;
  std::vector<ir::Size> sizes_;
  std::map<std::pair<std::int32_t, std::int64_t>, std::int64_t> size_numbers_;
};

}  // namespace

PlannedProgram assign_addresses(const Launches& launches, const LaidOutGraph& laid_out,
                                const Aliases& aliases, const ir::Symbols& symbols) {
  return PlanWriter(launches, laid_out, aliases).run(symbols);
}

}  // namespace weft::compiler
