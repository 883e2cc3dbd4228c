#include "jit/cuda/launcher.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "kernels/collective_call.h"
#include "runtime/base/check.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/switches.h"

namespace weft::cuda {
namespace {

using compiler::KernelLaunch;
using compiler::LibraryLaunch;
using compiler::Operand;

constexpr std::size_t kMaxArgumentsByValue = 32'764 / sizeof(std::uint64_t);

// The first GPU with programmatic dependent launch. On an H200 it took a replay of ResNet-50's
// convolutions at batch 1, with 318 small kernels among them, from 1.51 to 1.33 ms.
constexpr int kEarlyStartArchitecture = 90;

}  // namespace

// A replay repeats the arguments that were passed by value, so those that change need a record.
Convention convention_of(const KernelLaunch& launch, const compiler::Plan& plan) {
  if (launch.instances.size() > 1) return Convention::Instances;
  const std::vector<Operand>& arguments = launch.instances.at(0).arguments;
  const bool changes =
      is_replayed(plan) && std::ranges::any_of(arguments, [](const Operand& operand) {
        return operand.source == Operand::Source::External;
      });
  return changes || arguments.size() > kMaxArgumentsByValue ? Convention::Record
                                                            : Convention::ByValue;
}

Launcher::Launcher(const Context& context, KernelCache& cache, compiler::Plan plan)
    : device_(context.device()), plan_(std::move(plan)), grids_(plan_.steps.size()) {
  std::vector<Hash> hashes(plan_.kernels.size());
  std::ranges::transform(plan_.kernels, hashes.begin(), loop::hash_of);

  const bool early_start =
      early_start_enabled() && context.architecture() >= kEarlyStartArchitecture;
  std::vector<KernelCache::Request> requests;
  std::vector<Grid*> requesters;
  std::vector<std::int32_t> assignments;
  for (std::size_t step = 0; step < grids_.size(); ++step) {
    const auto* launch = std::get_if<KernelLaunch>(&plan_.steps[step].launch);
    if (launch == nullptr) continue;
    grids_[step] = lay_out(*launch, assignments);
    grids_[step].may_start_early = early_start && may_start_early(plan_.kernels[launch->kernel]);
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
  Grid grid{.convention = convention_of(launch, plan_),
            .threads = static_cast<unsigned>(plan_.kernels.at(launch.kernel).threads),
            .record_offset = parameter_bytes(),
            .assignment_offset = assignments.size() * sizeof(std::int32_t)};
  std::int64_t blocks = 0;
  std::int32_t position = 0;
  for (const KernelLaunch::Instance& instance : launch.instances) {
    blocks += instance.tasks;
    if (grid.convention != Convention::ByValue) {
      recorded_.insert(recorded_.end(), instance.arguments.begin(), instance.arguments.end());
    }
    if (grid.convention == Convention::Instances) {
      for (std::int32_t task = 0; task < instance.tasks; ++task) {
        assignments.insert(assignments.end(), {position, task});
      }
    }
    ++position;
  }
  WEFT_ASSERT(blocks <= std::numeric_limits<std::int32_t>::max());
  grid.blocks = static_cast<unsigned>(blocks);
  return grid;
}

void Launcher::fill_parameters(const Frame& frame, std::vector<std::uint64_t>& words) const {
  words.resize(recorded_.size());
  std::ranges::transform(recorded_, words.begin(),
                         [&](const Operand& operand) { return frame.word(operand); });
}

std::vector<std::uint64_t> Launcher::arguments(const KernelLaunch& launch, const Grid& grid,
                                               const Frame& frame) const {
  const CUdeviceptr record = frame.parameter_block + grid.record_offset;
  if (grid.convention == Convention::Record) return {record};
  if (grid.convention == Convention::Instances) {
    return {record, device_address(assignments_->data()) + grid.assignment_offset};
  }
  const std::vector<Operand>& operands = launch.instances.front().arguments;
  std::vector<std::uint64_t> words(operands.size());
  std::ranges::transform(operands, words.begin(),
                         [&](const Operand& operand) { return frame.word(operand); });
  return words;
}

bool Launcher::is_collective(std::size_t step) const {
  const auto* library = std::get_if<LibraryLaunch>(&plan_.steps[step].launch);
  return library != nullptr && kernels::collective_of(library->call.get()) != nullptr;
}

void Launcher::queue(std::size_t step, const Frame& frame, CUstream stream,
                     EarlyStart early) const {
  if (const auto* library = std::get_if<LibraryLaunch>(&plan_.steps[step].launch)) {
    const auto pointer = [&](const Operand& operand) {
      return device_pointer(frame.word(operand));
    };
    if (const dist::Collective* collective = kernels::collective_of(library->call.get())) {
      return queue_collective(device_, *collective, pointer(library->a), pointer(library->out),
                              stream);
    }
    library->call->run({pointer(library->a), pointer(library->b), pointer(library->out),
                        pointer(library->workspace), stream, pointer(library->bias)});
    return;
  }
  const Grid& grid = grids_[step];
  std::vector<std::uint64_t> words =
      arguments(std::get<KernelLaunch>(plan_.steps[step].launch), grid, frame);
  // An int32 parameter is read from the start of its word, which is the low half.
  static_assert(std::endian::native == std::endian::little);
  std::vector<void*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), [](std::uint64_t& word) { return &word; });

  CUlaunchAttribute start_early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  start_early.value.programmaticStreamSerializationAllowed = 1;
  const bool starts_early = grid.may_start_early && early == EarlyStart::Yes;
  const CUlaunchConfig config{.gridDimX = grid.blocks,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = grid.threads,
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .hStream = stream,
                              .attrs = starts_early ? &start_early : nullptr,
                              .numAttrs = starts_early ? 1U : 0U};
  check(driver().cuLaunchKernelEx(&config, grid.function.get(), pointers.data(), nullptr),
        "launch a kernel");
}

void Launcher::queue_all(const Frame& frame, CUstream stream,
                         const compiler::StepWrapper* wrapper) const {
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    const auto launch = [&] { queue(step, frame, stream, EarlyStart::No); };
    wrapper == nullptr ? launch() : (*wrapper)(step, launch);
  }
}

}  // namespace weft::cuda
