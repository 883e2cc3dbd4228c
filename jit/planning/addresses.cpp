#include "jit/planning/addresses.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "jit/planning/arena.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::compiler {
namespace {

// The steps of the plan, bodies included, that a launch spans.
std::size_t duration_of(const Launch& launch) {
  std::size_t total = 1;
  if (const auto* loop = std::get_if<LoopWork>(&launch.work)) {
    for (const Launch& inner : loop->body->launches.list) total += duration_of(inner);
  }
  return total;
}

class PlanWriter {
 public:
  PlannedProgram run(const ScheduledProgram& whole, const ir::Symbols& symbols) && {
    describe_externals(whole);
    parts_of_[&whole] = 1;
    find_lifetimes(whole, 0, {}, /*has_company=*/false);
    place_in_arena();
    plan_.steps = steps_of(whole);
    plan_.sizes.formulas = symbols.formulas(sizes_);
    plan_.sizes.vary = !symbols.all().empty();
    return std::move(program_);
  }

 private:
  // A tensor of the program or of a body.
  using Name = std::pair<const ScheduledProgram*, loop::TensorId>;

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

  static bool is_update(const ScheduledProgram& program, ir::ValueId output) {
    return program.laid_out.graph.producer(program.aliases.memory(output)) == nullptr;
  }

  // The inputs, and then the outputs that are not updates.
  static std::vector<loop::TensorId> externals_of(const ScheduledProgram& program) {
    std::vector<loop::TensorId> tensors = program.laid_out.graph.inputs();
    for (const ir::ValueId output : program.laid_out.graph.outputs()) {
      if (!is_update(program, output)) tensors.push_back(program.aliases.memory(output));
    }
    return tensors;
  }

  void describe_externals(const ScheduledProgram& whole) {
    const auto& [laid_out, aliases, launches, refusals] = whole;
    std::set<loop::TensorId> written;
    for (const Launch& launch : launches.list)
      written.insert(launch.writes.begin(), launch.writes.end());
    for (const loop::TensorId tensor : externals_of(whole)) {
      plan_.externals.push_back({.is_buffer = !aliases.is_number[tensor],
                                 .read = plan_.externals.size() < laid_out.graph.inputs().size(),
                                 .written = written.contains(tensor),
                                 .bytes = operand(launches.bytes[tensor])});
    }
    for (const ir::ValueId output : laid_out.graph.outputs()) {
      program_.outputs.push_back(
          {laid_out.layouts[output], operand(launches.bytes[output]), is_update(whole, output)});
    }
  }

  // The program's launches start at `start`. If it is a body, its loop lasts for `whole_loop`.
  // It `has_company` if other parts of that loop, or another loop, run meanwhile.
  void find_lifetimes(const ScheduledProgram& program, std::size_t start,
                      const Lifetime& whole_loop, bool has_company) {
    std::int64_t position = 0;
    for (const loop::TensorId tensor : externals_of(program)) {
      places_[{&program, tensor}] = {Operand::Source::External, position++};
    }
    const auto& [list, bytes] = program.launches;
    std::vector<std::size_t> starts = {start};
    for (const Launch& launch : list) starts.push_back(starts.back() + duration_of(launch));
    // A chain that runs together does not touch the blocks of these.
    std::set<loop::TensorId> in_windows;
    for (const Launch& launch : list) {
      const auto* call = std::get_if<CallWork>(&launch.work);
      if (call != nullptr && call->feed) in_windows.insert({call->feed->tensor, call->results[0]});
    }
    for (std::size_t step = 0; step < list.size(); ++step) {
      const Launch& launch = list[step];
      const Lifetime own{.first = starts[step], .last = starts[launch.join.value_or(step + 1)] - 1};
      // What runs meanwhile may be at any launch, so each block then lasts for the whole loop.
      const Lifetime now = has_company ? whole_loop : own;
      for (const auto* tensors : {&launch.reads, &launch.writes}) {
        for (const loop::TensorId tensor : *tensors)
          use({&program, tensor}, in_windows.contains(tensor)
                                      ? Lifetime{.first = starts[step], .last = starts[step]}
                                      : now);
      }
      if (const auto* call = std::get_if<CallWork>(&launch.work)) {
        use({&program, call->workspace}, now);
        if (call->feed) use({&program, call->feed->windows}, now);
        if (call->packing_room) use({&program, *call->packing_room}, now);
        if (!call->packed) continue;
        use({&program, *call->packed}, whole_loop);
        use({&program, call->operands[call->site.constant.value().position]}, whole_loop);
      } else if (const auto* loop = std::get_if<LoopWork>(&launch.work)) {
        parts_of_[loop->body.get()] = parts_of_[&program] * loop->parts;
        find_lifetimes(*loop->body, own.first + 1, now,
                       has_company || loop->parts > 1 || launch.join);
      }
    }
  }

  void use(const Name& name, const Lifetime& during) {
    if (places_.contains(name)) return;
    const auto [entry, is_new] = block_of_.try_emplace(name, blocks_.size());
    if (is_new) {
      const auto bytes =
          std::max<std::int64_t>(name.first->launches.bytes[name.second].estimate(), 0);
      blocks_.push_back(
          {static_cast<std::size_t>(bytes) * parts_of_.at(name.first), during.first, during.last});
      names_.push_back(name);
    }
    Lifetime& block = blocks_[entry->second];
    block = {block.bytes, std::min(block.first, during.first), std::max(block.last, during.last)};
  }

  void place_in_arena() {
    Stacking stacking = stack_blocks(blocks_, plan_arena(blocks_));
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const Name& name = names_[stacking.order[i]];
      places_[name] = {Operand::Source::Arena, static_cast<std::int64_t>(i)};
      plan_.sizes.blocks.push_back({.bytes = operand(name.first->launches.bytes[name.second]),
                                    .copies = parts_of_.at(name.first),
                                    .below = std::move(stacking.below[i])});
    }
  }

  std::vector<Step> steps_of(const ScheduledProgram& program) {
    const ScheduledProgram* outer = std::exchange(current_, &program);
    std::vector<Step> steps;
    for (const Launch& launch : program.launches.list) {
      steps.push_back(std::visit([&](const auto& work) { return Step{place(work), launch.join}; },
                                 launch.work));
    }
    current_ = outer;
    return steps;
  }

  Operand place_of(loop::TensorId tensor) const { return places_.at({current_, tensor}); }

  std::vector<Operand> places_of(const std::vector<loop::TensorId>& tensors) const {
    std::vector<Operand> places;
    places.reserve(tensors.size());
    for (const loop::TensorId tensor : tensors) places.push_back(place_of(tensor));
    return places;
  }

  static bool is_light(std::span<const KernelWork> instances) {
    std::int64_t left = loop::kCpuTaskElements;
    return instances.size() > 1 && std::ranges::all_of(instances, [&](const KernelWork& work) {
             const auto points = work.nest.points();
             return points.is_constant() && (left -= points.pinned()) >= 0;
           });
  }

  KernelLaunch place(std::span<const KernelWork> instances) {
    const loop::Kernel& kernel = instances[0].lowered.kernel;
    const auto [entry, is_new] = kernel_numbers_.try_emplace(hash_of(kernel), plan_.kernels.size());
    if (is_new) plan_.kernels.push_back(kernel);
    KernelLaunch placed{.kernel = entry->second, .is_light = is_light(instances)};
    for (const KernelWork& work : instances) {
      KernelLaunch::Instance& instance = placed.instances.emplace_back();
      instance.tasks = operand(work.lowered.tasks);
      for (const auto& [tensor, word] : work.lowered.arguments) {
        instance.arguments.push_back(tensor ? place_of(*tensor) : operand(word));
      }
    }
    return placed;
  }

  BlockLaunch place(const BlockWork& work) {
    const loop::Nest& nest = work.kernel.nest;
    BlockLaunch placed{place({&work.kernel, 1}), operand(nest.points())};
    if (nest.axes.size() > 1) placed.row_length = operand(nest.axes.back().extent);
    for (const auto& [tensor, dtype] : work.prefetched)
      placed.prefetched.push_back(
          {place_of(tensor), static_cast<std::int64_t>(element_size(dtype))});
    if (work.consumed) {
      const std::vector<loop::KernelArgument>& arguments = work.kernel.lowered.arguments;
      placed.consumed = std::ranges::find(arguments, work.consumed, &loop::KernelArgument::tensor) -
                        arguments.begin();
    }
    if (nest.reductions.empty()) return placed;
    BlockLaunch::Sums& sums = placed.sums.emplace(work.workers, operand(work.rounds));
    for (const loop::Store& store : nest.stores) {
      if (store.per_element) continue;
      sums.arrays.push_back(place_of(store.tensor));
      sums.bytes.push_back(operand(current_->launches.bytes[store.tensor]));
    }
    return placed;
  }

  CallLaunch place(const CallWork& work) {
    kernels::Problem problem = work.site.problem([&](ir::Size size) { return number_of(size); });
    std::vector<kernels::Problem>& problems = plan_.sizes.problems;
    const auto [known, is_new] = problem_numbers_.try_emplace(hash_of(problem), problems.size());
    CallLaunch placed{.problem = known->second,
                      .results = places_of(work.results),
                      .workspace = place_of(work.workspace),
                      .prologue_operand = work.prologue_operand};
    if (is_new) problems.push_back(std::move(problem));
    plan_.sizes.blocks[placed.workspace.value].workspace_of = placed.problem;
    for (std::size_t i = 0; i < work.operands.size(); ++i) {
      placed.operands.push_back(place(work.operands[i], work.site.operands[i]));
    }
    if (work.feed) {
      const auto& [tensor, dtype, windows, cache_bytes] = *work.feed;
      placed.feed = {{place_of(tensor), std::int64_t(element_size(dtype))},
                     {placed.results[0], std::int64_t(element_size(work.site.results[0].dtype))},
                     place_of(windows),
                     operand(current_->launches.bytes[windows]),
                     cache_bytes};
    }
    if (work.packing_room) {
      placed.packing_room = place_of(*work.packing_room);
      plan_.sizes.blocks[placed.packing_room->value].packing_of = placed.problem;
    }
    if (work.prologue) placed.prologue = place(*work.prologue);
    if (work.epilogue) placed.epilogue = place(*work.epilogue);
    if (const std::optional<ConstantOperand>& constant = work.site.constant) {
      // Inputs are the first externals.
      Preparation& preparation =
          placed.preparation.emplace(constant->position, constant->recipe, constant->sources);
      for (const KernelWork& kernel : work.preparation)
        preparation.kernels.push_back(place({&kernel, 1}));
      if (work.packed) {
        preparation.packed = place_of(*work.packed);
        plan_.sizes.blocks[preparation.packed->value].packing_of = placed.problem;
      } else if (!work.preparation.empty()) {
        preparation.bytes = current_->launches.bytes[work.operands[constant->position]].pinned();
      }
    }
    return placed;
  }

  CallOperand place(loop::TensorId tensor, const View& view) {
    const ir::Size width = element_size(view.dtype);
    CallOperand placed{place_of(tensor), operand(view.offset * width)};
    for (const auto& [input, last, stride] : view.shifts) {
      placed.shifts.push_back({place_of(current_->laid_out.graph.inputs()[input]), operand(last),
                               operand(stride * width)});
    }
    return placed;
  }

  LoopLaunch place(const LoopWork& work) {
    const ir::LoopForm& form = work.form;
    const ir::Graph& body = work.body->laid_out.graph;
    LoopLaunch placed{.steps = operand(form.steps), .reverse = form.reverse, .parts = work.parts};
    for (std::size_t i = 0; i < work.operands.size(); ++i) {
      const ir::Size of_part = body.type(body.inputs()[i]).bytes();
      const Operand bytes = operand(of_part * (work.is_divided[i] ? work.parts : 1));
      if (form.is_carry(i)) placed.carries.push_back({place_of(work.operands[i]), bytes});
      placed.bindings.push_back({place_of(form.is_carry(i) ? work.results[i] : work.operands[i]),
                                 form.is_sequence(i) ? bytes : Operand(),
                                 work.is_divided[i] ? operand(of_part) : Operand()});
    }
    for (std::size_t i = form.carries; i < work.results.size(); ++i) {
      const ir::Size of_part = body.type(body.outputs()[i]).bytes();
      placed.bindings.push_back(
          {place_of(work.results[i]), operand(of_part * work.parts), operand(of_part)});
    }
    std::vector<Step> steps = steps_of(*work.body);
    placed.body = plan_.bodies.size();
    plan_.bodies.push_back(std::move(steps));
    return placed;
  }

  CollectiveLaunch place(const CollectiveWork& work) const {
    return {work.collective, place_of(work.in), place_of(work.out)};
  }

  const ScheduledProgram* current_ = nullptr;  // Whose steps are being written.
  PlannedProgram program_;
  Plan& plan_ = program_.plan;
  std::map<const ScheduledProgram*, std::size_t> parts_of_;  // How many may run it at once.
  std::map<Name, Operand> places_;
  std::map<Name, std::size_t> block_of_;
  std::vector<Lifetime> blocks_;
  std::vector<Name> names_;  // Of those.
  std::unordered_map<Hash, std::size_t> kernel_numbers_;
  std::unordered_map<Hash, std::size_t> problem_numbers_;
  std::vector<ir::Size> sizes_;
  std::map<std::pair<std::int32_t, std::int64_t>, std::int64_t> size_numbers_;
};

}  // namespace

PlannedProgram assign_addresses(const ScheduledProgram& program, const ir::Symbols& symbols) {
  return PlanWriter().run(program, symbols);
}

}  // namespace weft::compiler
