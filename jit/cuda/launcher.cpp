#include "jit/cuda/launcher.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "kernels/linalg.h"
#include "runtime/base/check.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/switches.h"

namespace weft::cuda {
namespace {

using compiler::KernelLaunch;
using compiler::Operand;

constexpr std::size_t kMaxArgumentsByValue = 32'764 / sizeof(std::uint64_t);

// The first GPU with programmatic dependent launch. On an H200 it took a replay of ResNet-50's
// convolutions at batch 1, with 318 small kernels among them, from 1.51 to 1.33 ms.
constexpr int kEarlyStartArchitecture = 90;

bool is_immediate(const Operand& operand) { return operand.source == Operand::Source::Immediate; }

// Where a call's tensors are in one run.
class CallAddresses {
 public:
  // Valid until the next call.
  kernels::Arguments of(const compiler::CallLaunch& call, const Frame& frame, CUstream stream) {
    operands_.clear();
    results_.clear();
    for (const compiler::CallOperand& operand : call.operands) {
      operands_.push_back(device_pointer(frame.address(operand)));
    }
    for (const Operand& result : call.results) {
      results_.push_back(device_pointer(frame.word(result)));
    }
    return {operands_, results_, device_pointer(frame.word(call.workspace)), stream};
  }

 private:
  std::vector<const void*> operands_;
  std::vector<void*> results_;
};

}  // namespace

const RecordedCall* recorded_call(const compiler::Step& step, const compiler::Sizing& sizing) {
  const auto* call = std::get_if<compiler::CallLaunch>(&step.launch);
  if (call == nullptr) return nullptr;
  return dynamic_cast<const RecordedCall*>(sizing.calls[call->problem].call.get());
}

bool is_capturable(const compiler::Step& step, const compiler::Plan& plan) {
  const auto* call = std::get_if<compiler::CallLaunch>(&step.launch);
  if (call == nullptr) return std::holds_alternative<KernelLaunch>(step.launch);
  // cuSOLVER may wait for the GPU, which a capture forbids.
  if (kernels::linalg_op_of(plan.sizes.problems[call->problem].op)) return false;
  // A buffer whose size varies could not be staged.
  const auto has_one_size = [&](const Operand& buffer) {
    return buffer.source != Operand::Source::External ||
           is_immediate(plan.externals[buffer.value].bytes);
  };
  const auto stays = [&](const compiler::CallOperand& operand) {
    return has_one_size(operand.buffer) && is_immediate(operand.offset);
  };
  return !plan.sizes.problems[call->problem].sizes_vary &&
         std::ranges::all_of(call->operands, stays) &&
         std::ranges::all_of(call->results, has_one_size);
}

// A replay repeats the arguments that were passed by value, so those that change need a record.
Convention convention_of(const KernelLaunch& launch, bool replayed) {
  if (launch.instances.size() > 1) return Convention::Instances;
  const auto& [arguments, tasks] = launch.instances.at(0);
  if (replayed && !is_immediate(tasks)) return Convention::Bounded;
  const bool changes = replayed && std::ranges::any_of(arguments, [](const Operand& operand) {
                         return operand.source == Operand::Source::External ||
                                operand.source == Operand::Source::Size;
                       });
  return changes || arguments.size() > kMaxArgumentsByValue ? Convention::Record
                                                            : Convention::ByValue;
}

Launcher::Launcher(const Context& context, KernelCache& cache, compiler::Plan plan)
    : device_(context.device()),
      early_start_(early_start_enabled() && context.architecture() >= kEarlyStartArchitecture),
      plan_(std::move(plan)),
      grids_(plan_.steps.size()) {
  std::vector<Hash> hashes(plan_.kernels.size());
  std::ranges::transform(plan_.kernels, hashes.begin(), loop::hash_of);

  std::vector<KernelCache::Request> requests;
  std::vector<Grid*> requesters;
  std::vector<std::int32_t> assignments;
  for (std::size_t step = 0; step < grids_.size(); ++step) {
    if (const auto* loop = std::get_if<compiler::LoopLaunch>(&plan_.steps[step].launch)) {
      bodies_[step] = std::make_unique<const Launcher>(
          context, cache,
          compiler::Plan{
              .kernels = plan_.kernels, .steps = plan_.bodies[loop->body], .bodies = plan_.bodies});
      WEFT_ASSERT(bodies_[step]->parameter_bytes() == 0);
    }
    const auto* launch = std::get_if<KernelLaunch>(&plan_.steps[step].launch);
    if (launch == nullptr) continue;
    grids_[step] = lay_out(*launch, assignments);
    grids_[step].may_start_early = early_start_ && may_start_early(plan_.kernels[launch->kernel]);
    requests.push_back(
        {&plan_.kernels[launch->kernel], hashes[launch->kernel], grids_[step].convention});
    requesters.push_back(&grids_[step]);
  }
  const std::vector<Function> functions = cache.functions(requests);
  for (std::size_t i = 0; i < functions.size(); ++i) requesters[i]->function = functions[i];
  plan_.kernels = {};

  assignments_.emplace(context.device(), assignments.size() * sizeof(std::int32_t));
  memory_of(context.device())
      .copy_from_host(assignments_->data(), assignments.data(), assignments_->bytes());
}

Launcher::Grid Launcher::lay_out(const KernelLaunch& launch,
                                 std::vector<std::int32_t>& assignments) {
  Grid grid{.convention = convention_of(launch, is_replayed(plan_)),
            .threads = static_cast<unsigned>(plan_.kernels.at(launch.kernel).threads),
            .record_offset = parameter_bytes(),
            .assignment_offset = assignments.size() * sizeof(std::int32_t)};
  std::int64_t blocks = 0;
  std::int32_t position = 0;
  for (const KernelLaunch::Instance& instance : launch.instances) {
    blocks += instance.tasks.value;
    if (grid.convention != Convention::ByValue) {
      recorded_.insert(recorded_.end(), instance.arguments.begin(), instance.arguments.end());
    }
    if (grid.convention == Convention::Bounded) recorded_.push_back(instance.tasks);
    if (grid.convention == Convention::Instances) {
      for (std::int32_t task = 0; task < instance.tasks.value; ++task) {
        assignments.insert(assignments.end(), {position, task});
      }
    }
    ++position;
  }
  WEFT_ASSERT(blocks <= std::numeric_limits<std::int32_t>::max());
  grid.blocks = launch.instances.size() == 1 ? launch.instances[0].tasks : Operand{.value = blocks};
  return grid;
}

void Launcher::fill_parameters(const Frame& frame, std::vector<std::uint64_t>& words) const {
  words.resize(recorded_.size());
  std::ranges::transform(recorded_, words.begin(),
                         [&](const Operand& operand) { return frame.word(operand); });
}

void Launcher::append_call_records(const Frame& frame, std::vector<std::uint64_t>& words,
                                   std::vector<std::size_t>& offsets) const {
  offsets.resize(plan_.steps.size());
  CallAddresses addresses;
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    const RecordedCall* call = recorded_call(plan_.steps[step], frame.sizing);
    if (call == nullptr) continue;
    offsets[step] = words.size() * sizeof(std::uint64_t);
    const auto& launch = std::get<compiler::CallLaunch>(plan_.steps[step].launch);
    call->write_record(addresses.of(launch, frame, nullptr), words);
  }
}

std::vector<std::uint64_t> Launcher::arguments(const KernelLaunch& launch, const Grid& grid,
                                               const Frame& frame) const {
  const CUdeviceptr record = frame.parameter_block + grid.record_offset;
  if (grid.convention == Convention::Instances) {
    return {record, device_address(assignments_->data()) + grid.assignment_offset};
  }
  if (grid.convention != Convention::ByValue) return {record};
  const std::vector<Operand>& operands = launch.instances.front().arguments;
  std::vector<std::uint64_t> words(operands.size());
  std::ranges::transform(operands, words.begin(),
                         [&](const Operand& operand) { return frame.word(operand); });
  return words;
}

bool Launcher::is_collective(std::size_t step) const {
  return std::holds_alternative<compiler::CollectiveLaunch>(plan_.steps[step].launch);
}

void Launcher::queue_call(std::size_t step, const Frame& frame, CUstream stream,
                          EarlyStart early) const {
  const RecordedCall* recorded =
      frame.call_records.empty() ? nullptr : recorded_call(plan_.steps[step], frame.sizing);
  if (recorded != nullptr) {
    return recorded->run_from(frame.parameter_block + frame.call_records[step],
                              static_cast<std::int64_t>(frame.grids[step]), stream,
                              early_start_ ? early : EarlyStart::No);
  }
  const auto& launch = std::get<compiler::CallLaunch>(plan_.steps[step].launch);
  frame.sizing.calls[launch.problem].call->run(CallAddresses().of(launch, frame, stream));
}

void Launcher::queue_loop(std::size_t step, const Frame& frame, CUstream stream) const {
  const auto& loop = std::get<compiler::LoopLaunch>(plan_.steps[step].launch);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    check(driver().cuMemcpyDtoDAsync(frame.word(loop.bindings[i].start),
                                     frame.word(loop.carries[i].initial),
                                     frame.word(loop.carries[i].bytes), stream),
          "start a loop");
  }
  std::vector<compiler::Binding> bindings(loop.bindings.size());
  const Frame inner{{bindings, frame.sizing, frame.arena}};
  const Launcher& body = *bodies_.at(step);
  frame.for_each_step(loop, bindings,
                      [&](bool /*is_first*/) { body.queue_all(inner, stream, nullptr); });
}

void Launcher::queue(std::size_t step, const Frame& frame, CUstream stream,
                     EarlyStart early) const {
  const auto pointer = [&](const Operand& operand) { return device_pointer(frame.word(operand)); };
  if (const auto* sent = std::get_if<compiler::CollectiveLaunch>(&plan_.steps[step].launch)) {
    return queue_collective(device_, sent->collective, pointer(sent->in), pointer(sent->out),
                            stream);
  }
  if (std::holds_alternative<compiler::CallLaunch>(plan_.steps[step].launch)) {
    return queue_call(step, frame, stream, early);
  }
  if (bodies_.contains(step)) return queue_loop(step, frame, stream);
  const Grid& grid = grids_[step];
  std::vector<std::uint64_t> words =
      arguments(std::get<KernelLaunch>(plan_.steps[step].launch), grid, frame);
  // An int32 parameter is read from the start of its word, which is the low half.
  static_assert(std::endian::native == std::endian::little);
  std::vector<void*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), [](std::uint64_t& word) { return &word; });

  const bool bounded = grid.convention == Convention::Bounded && !frame.grids.empty();
  const std::uint64_t blocks = bounded ? frame.grids[step] : frame.word(grid.blocks);
  launch_kernel({grid.function.get(), static_cast<std::int64_t>(blocks), grid.threads},
                pointers.data(), stream, grid.may_start_early ? early : EarlyStart::No);
}

void Launcher::queue_all(const Frame& frame, CUstream stream,
                         const compiler::StepWrapper* wrapper) const {
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    const auto launch = [&] { queue(step, frame, stream, EarlyStart::No); };
    wrapper == nullptr ? launch() : (*wrapper)(step, launch);
  }
}

}  // namespace weft::cuda
