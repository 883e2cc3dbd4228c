#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "jit/cuda/launcher.h"
#include "jit/cuda/runners.h"
#include "jit/cuda/staging.h"
#include "runtime/check.h"
#include "runtime/cuda/handles.h"
#include "runtime/log.h"

namespace weft::cuda {
namespace {

// Spreads a plan's steps over the main and the side stream.
class Branches {
 public:
  explicit Branches(const Launcher& launcher) : launcher_(launcher) {
    const std::vector<compiler::Step>& steps = launcher.steps();
    // Side steps end in order, so one needs an event only if no later one is due as soon.
    std::size_t earliest_join = steps.size() + 1;
    for (std::size_t step = steps.size(); step-- > 0;) {
      const std::optional<std::size_t> join = steps[step].join;
      if (!join || *join >= earliest_join) continue;
      WEFT_ASSERT(*join > step);
      earliest_join = *join;
      awaited_before_[*join] = &ended_[step];
    }
  }

  // When this returns, all of the work lies before the end of the main stream.
  void queue(const Frame& frame, const PrivateStreams& streams) {
    const std::vector<compiler::Step>& steps = launcher_.steps();
    bool follows_step = false;  // Whether the main stream last got a step, not a wait.
    for (std::size_t step = 0; step < steps.size(); ++step) {
      if (join_before(step, streams.main)) follows_step = false;
      if (steps[step].join) {
        queue_on_side(step, frame, streams);
      } else {
        launcher_.queue(step, frame, streams.main, follows_step ? EarlyStart::Yes : EarlyStart::No);
        follows_step = true;
      }
    }
    join_before(steps.size(), streams.main);
  }

 private:
  void queue_on_side(std::size_t step, const Frame& frame, const PrivateStreams& streams) {
    fork_.record(streams.main);
    fork_.block(streams.side);
    launcher_.queue(step, frame, streams.side, EarlyStart::No);
    if (const auto found = ended_.find(step); found != ended_.end()) {
      found->second.record(streams.side);
    }
  }

  bool join_before(std::size_t step, CUstream main) const {
    const auto found = awaited_before_.find(step);
    if (found == awaited_before_.end()) return false;
    found->second->block(main);
    return true;
  }

  const Launcher& launcher_;
  Event fork_;
  std::map<std::size_t, Event> ended_;
  std::map<std::size_t, const Event*> awaited_before_;
};

// Runs share the arena and the parameter block, which is safe because each is queued whole, under
// the mutex, on the one work stream.
class GraphRunner final : public compiler::Runner {
 public:
  GraphRunner(Context& context, KernelCache& cache, compiler::Plan plan)
      : context_(context),
        memory_(memory_of(context.device())),
        launcher_(context, cache, std::move(plan)),
        branches_(launcher_),
        staging_(context.device(), launcher_.steps(), launcher_.externals()),
        parameter_block_(context.device(), launcher_.parameter_bytes()) {}

  void run(std::span<const compiler::Binding> bindings,
           const compiler::StepWrapper* wrapper) override {
    WEFT_ASSERT(bindings.size() == launcher_.externals().size());
    const std::scoped_lock lock(mutex_);
    if (!arena_) arena_.emplace(context_.device(), launcher_.arena_bytes());
    const Frame frame{staging_.redirect(bindings), device_address(arena_->data()),
                      device_address(parameter_block_.data())};
    context_.make_current();
    const bool stale = !graph_ || captured_addresses_ != staging_.fixed_addresses();
    if (warm_ && stale && wrapper == nullptr) capture(frame);

    upload_parameters(frame);
    staging_.copy_in();
    if (wrapper != nullptr) {
      launcher_.queue_all(frame, context_.work_stream(), wrapper);
    } else if (graph_) {
      graph_->launch(context_.work_stream());
    } else {
      run_uncaptured(frame);
    }
    staging_.copy_out();
  }

 private:
  void upload_parameters(const Frame& frame) {
    launcher_.fill_parameters(frame, parameters_);
    if (parameters_ == uploaded_parameters_) return;
    memory_.copy_from_host(parameter_block_.data(), parameters_.data(), parameter_block_.bytes());
    std::swap(parameters_, uploaded_parameters_);
  }

  // Libraries load kernels and allocate on first use, which they cannot do during a capture. So the
  // first run is a real one, on the very streams that will be captured.
  void run_uncaptured(const Frame& frame) {
    PrivateStreams& streams = context_.private_streams();
    const std::scoped_lock lock(streams.mutex);
    Event handover;
    handover.record(context_.work_stream());
    handover.block(streams.main);
    try {
      branches_.queue(frame, streams);
    } catch (...) {
      // What was queued must not outlive the buffers that the caller is about to free.
      for (CUstream stream : {streams.main, streams.side}) driver().cuStreamSynchronize(stream);
      throw;
    }
    handover.record(streams.main);
    handover.block(context_.work_stream());
    warm_ = true;
  }

  void capture(const Frame& frame) {
    log_debug(format_text("capturing a program of {} steps", launcher_.steps().size()));
    PrivateStreams& streams = context_.private_streams();
    const std::scoped_lock lock(streams.mutex);
    graph_.emplace(streams.main, [&] { branches_.queue(frame, streams); });
    captured_addresses_ = staging_.fixed_addresses();
  }

  Context& context_;
  DeviceMemory& memory_;
  const Launcher launcher_;

  std::mutex mutex_;
  Branches branches_;
  Staging staging_;
  std::optional<Buffer> arena_;
  Buffer parameter_block_;
  std::vector<std::uint64_t> parameters_;
  std::vector<std::uint64_t> uploaded_parameters_;
  bool warm_ = false;
  std::optional<Graph> graph_;
  std::vector<std::uint64_t> captured_addresses_;
};

}  // namespace

std::unique_ptr<compiler::Runner> graph_runner(Context& context, KernelCache& cache,
                                               compiler::Plan plan) {
  context.make_current();
  return std::make_unique<GraphRunner>(context, cache, std::move(plan));
}

}  // namespace weft::cuda
