#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "jit/cuda/bounds.h"
#include "jit/cuda/launcher.h"
#include "jit/cuda/moving_views.h"
#include "jit/cuda/runners.h"
#include "jit/cuda/staging.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

// Spreads the steps from `begin` to `end` over the main and the side stream.
class Branches {
 public:
  Branches(const Launcher& launcher, std::size_t begin, std::size_t end)
      : launcher_(launcher), begin_(begin), end_(end) {
    const std::vector<compiler::Step>& steps = launcher.steps();
    // Side steps end in order, so one needs an event only if no later one is due as soon.
    std::size_t earliest_join = end + 1;
    for (std::size_t step = end; step-- > begin;) {
      if (!steps[step].join) continue;
      const std::size_t join = std::min(*steps[step].join, end);
      if (join >= earliest_join) continue;
      WEFT_ASSERT(join > step);
      earliest_join = join;
      awaited_before_[join] = &ended_[step];
    }
  }

  std::span<const compiler::Step> steps() const {
    return std::span(launcher_.steps()).subspan(begin_, end_ - begin_);
  }

  // When this returns, all of the work lies before the end of the main stream.
  void queue(const Frame& frame, const PrivateStreams& streams) {
    const std::vector<compiler::Step>& steps = launcher_.steps();
    bool follows_step = false;  // Whether the main stream last got a step, not a wait.
    for (std::size_t step = begin_; step < end_; ++step) {
      if (join_before(step, streams.main)) follows_step = false;
      if (steps[step].join) {
        queue_on_side(step, frame, streams);
      } else {
        launcher_.queue(step, frame, streams.main, follows_step ? EarlyStart::Yes : EarlyStart::No);
        follows_step = true;
      }
    }
    join_before(end_, streams.main);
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
  std::size_t begin_;
  std::size_t end_;
  Event fork_;
  std::map<std::size_t, Event> ended_;
  std::map<std::size_t, const Event*> awaited_before_;
};

// Steps that are replayed as one CUDA Graph, and the step after them that is not. A plan is cut at
// each call that is not capturable. NCCL's calls can be captured, but Weft queues each itself so
// that it can watch over it. So a plan is also cut where one starts and where one must have ended.
struct Segment {
  std::optional<std::size_t> awaits;  // The last earlier segment whose collective it needs.
  std::optional<Branches> branches;   // None if it has no graph.
  std::optional<Graph> graph;
  std::vector<std::size_t> in_line;       // The steps that are then queued one by one.
  std::optional<std::size_t> collective;  // Its step.
  Event steps_ended;
  Event collective_ended;
};

std::deque<Segment> cut_into_segments(const Launcher& launcher, const compiler::Sizing& sizing,
                                      const MovingViews& views) {
  const std::vector<compiler::Step>& steps = launcher.steps();
  std::deque<Segment> segments;
  std::map<std::size_t, std::size_t> due;  // Before this step, the collective of that segment.
  for (std::size_t step = 0; step < steps.size();) {
    const std::size_t begin = step;
    Segment& segment = segments.emplace_back();
    if (const auto found = due.find(begin); found != due.end()) segment.awaits = found->second;
    const auto runs_on = [&] {
      return step < steps.size() && (step == begin || !due.contains(step));
    };
    const auto can_be_held = [&] {
      return recorded_call(steps[step], sizing) != nullptr ||
             (is_capturable(steps[step], launcher.plan()) && !views.has_moved(step));
    };
    while (runs_on() && can_be_held()) ++step;
    // Between calls that vary, graphs of one step would be many to capture, and save no launch.
    if (step == begin + 1 && launcher.plan().sizes.vary) {
      segment.in_line.push_back(begin);
    } else if (step > begin) {
      segment.branches.emplace(launcher, begin, step);
    }
    if (!runs_on()) continue;
    if (launcher.is_collective(step)) {
      segment.collective = step;
      due[steps[step].join.value_or(step + 1)] = segments.size() - 1;
    } else {
      segment.in_line.push_back(step);
    }
    ++step;
  }
  return segments;
}

// Those whose addresses a capture may fix.
std::vector<compiler::Step> captured_steps(const std::deque<Segment>& segments,
                                           const compiler::Sizing& sizing) {
  std::vector<compiler::Step> steps;
  for (const Segment& segment : segments) {
    if (!segment.branches) continue;
    std::ranges::copy_if(segment.branches->steps(), std::back_inserter(steps),
                         [&](const auto& step) { return recorded_call(step, sizing) == nullptr; });
  }
  return steps;
}

// The graphs for all the sizes at which a plan has the same RecordedCalls. A program that serves
// both prompts and single tokens has two.
struct Replay {
  Replay(Device device, const Launcher& launcher, const compiler::Sizing& sizing,
         const MovingViews& views)
      : segments(cut_into_segments(launcher, sizing, views)),
        staging(device, captured_steps(segments, sizing), launcher.externals()) {}

  std::deque<Segment> segments;
  Staging staging;
  std::optional<Buffer> parameter_block;
  std::vector<std::uint64_t> uploaded_parameters;
  bool warm = false;
  bool captured = false;
  std::vector<std::uint64_t> captured_addresses;
};

// Runs share the arena and the parameter block, which is safe because each is queued whole, under
// the mutex, on the one work stream.
class GraphRunner final : public compiler::Runner {
 public:
  GraphRunner(Context& context, KernelCache& cache, compiler::Plan plan)
      : context_(context),
        memory_(memory_of(context.device())),
        launcher_(context, cache, std::move(plan)),
        views_(launcher_.plan()),
        bounds_(launcher_.plan(), context.multiprocessors()) {}

  ~GraphRunner() override {
    context_.clean_up([this] { replays_.clear(); });
  }

  bool prefers_fixed_addresses() const override { return true; }

  void run(std::span<const compiler::Binding> bindings, const compiler::Sizing& sizing,
           const compiler::StepWrapper* wrapper) override {
    WEFT_ASSERT(bindings.size() == launcher_.externals().size());
    const std::scoped_lock lock(mutex_);
    context_.make_current();
    if (!arena_ || launcher_.plan().sizes.vary) take_sizes(sizing);
    if (views_.observe({bindings, sizing_})) replays_.clear();
    choose_replay();
    Replay& replay = *replay_;
    Frame frame{{replay.staging.redirect(bindings), sizing_, device_address(arena_->data())}};
    frame.grids = bounds_.grids();
    fill_parameters(frame);
    const bool stale =
        !replay.captured || replay.captured_addresses != replay.staging.fixed_addresses();
    if (replay.warm && stale && wrapper == nullptr) {
      with_room(context_.device(), [&] { capture(frame); });
    }

    const std::scoped_lock turn(context_.queueing_mutex());
    upload_parameters();
    replay.staging.copy_in();
    if (wrapper != nullptr) {
      launcher_.queue_all(frame, context_.work_stream(), wrapper);
    } else {
      run_segments(frame);
    }
    replay.staging.copy_out();
  }

 private:
  void take_sizes(const compiler::Sizing& sizing) {
    const std::vector<kernels::Problem>& problems = launcher_.plan().sizes.problems;
    sizing_.sizes = sizing.sizes;
    sizing_.arena_bytes = sizing.arena_bytes;
    sizing_.calls.resize(problems.size());
    for (std::size_t i = 0; i < problems.size(); ++i) {
      // The graphs hold the kernels of a fixed problem's first call, so that one stays.
      if (problems[i].sizes_vary || !sizing_.calls[i].call) sizing_.calls[i] = sizing.calls[i];
    }
    if (bounds_.cover(sizing_) || !arena_) make_arena();
  }

  void choose_replay() {
    identities_.clear();
    for (const compiler::SizedCall& sized : sizing_.calls) {
      const auto* call = dynamic_cast<const RecordedCall*>(sized.call.get());
      identities_.push_back(call == nullptr ? nullptr : call->identity());
    }
    replay_ = &replays_.try_emplace(identities_, context_.device(), launcher_, sizing_, views_)
                   .first->second;
  }

  void make_arena() {
    for (auto& [identities, replay] : replays_) replay.captured = false;
    arena_.reset();
    const auto allocate = [&] {
      sizing_.offsets = bounds_.offsets();
      arena_.emplace(context_.device(), bounds_.arena_bytes());
    };
    try {
      allocate();
    } catch (const OutOfMemoryError&) {
      bounds_.tighten(sizing_);
      allocate();
    }
  }

  // On the host. It also tells the frame where they will be.
  void fill_parameters(Frame& frame) {
    launcher_.fill_parameters(frame, parameters_);
    launcher_.append_call_records(frame, parameters_, call_records_);
    std::optional<Buffer>& block = replay_->parameter_block;
    if (!block) block.emplace(context_.device(), parameters_.size() * sizeof(std::uint64_t));
    frame.parameter_block = device_address(block->data());
    frame.call_records = call_records_;
  }

  void upload_parameters() {
    if (parameters_ == replay_->uploaded_parameters) return;
    const Buffer& block = *replay_->parameter_block;
    memory_.copy_from_host(block.data(), parameters_.data(), block.bytes());
    std::swap(parameters_, replay_->uploaded_parameters);
  }

  void run_segments(const Frame& frame) {
    CUstream work = context_.work_stream();
    const Event* last_collective = nullptr;
    try {
      for (Segment& segment : replay_->segments) {
        if (segment.awaits) replay_->segments[*segment.awaits].collective_ended.block(work);
        if (segment.graph && replay_->captured) {
          segment.graph->launch(work);
        } else if (segment.branches) {
          run_uncaptured(*segment.branches, frame);
        }
        for (const std::size_t step : segment.in_line) {
          launcher_.queue(step, frame, work, EarlyStart::No);
        }
        if (!segment.collective) continue;
        start_collective(segment, frame);
        last_collective = &segment.collective_ended;
      }
    } catch (...) {
      if (last_collective != nullptr) last_collective->block(work);
      throw;
    }
    if (last_collective != nullptr) last_collective->block(work);
    replay_->warm = true;
  }

  void start_collective(Segment& segment, const Frame& frame) {
    CUstream stream = context_.collective_stream();
    segment.steps_ended.record(context_.work_stream());
    segment.steps_ended.block(stream);
    launcher_.queue(*segment.collective, frame, stream, EarlyStart::No);
    segment.collective_ended.record(stream);
  }

  // Libraries load kernels and allocate on first use, which they cannot do during a capture. So the
  // first run is a real one, on the very streams that will be captured.
  void run_uncaptured(Branches& branches, const Frame& frame) {
    PrivateStreams& streams = context_.private_streams();
    const std::scoped_lock lock(streams.mutex);
    Event handover;
    handover.record(context_.work_stream());
    handover.block(streams.main);
    try {
      branches.queue(frame, streams);
    } catch (...) {
      // What was queued must not outlive the buffers that the caller is about to free.
      for (CUstream stream : {streams.main, streams.side}) driver().cuStreamSynchronize(stream);
      throw;
    }
    handover.record(streams.main);
    handover.block(context_.work_stream());
  }

  void capture(const Frame& frame) {
    log_debug(format_text("capturing a program of {} steps", launcher_.steps().size()));
    PrivateStreams& streams = context_.private_streams();
    const std::scoped_lock lock(streams.mutex);
    replay_->captured = false;
    for (Segment& segment : replay_->segments) {
      if (!segment.branches) continue;
      segment.graph.emplace(streams.main, [&] { segment.branches->queue(frame, streams); });
    }
    replay_->captured = true;
    replay_->captured_addresses = replay_->staging.fixed_addresses();
  }

  Context& context_;
  DeviceMemory& memory_;
  const Launcher launcher_;

  std::mutex mutex_;
  MovingViews views_;
  Bounds bounds_;
  compiler::Sizing sizing_;  // The latest run's, but with the offsets of the bounds.
  std::optional<Buffer> arena_;
  // By the identity of each problem's RecordedCall, or null.
  std::map<std::vector<CUfunction>, Replay> replays_;
  Replay* replay_ = nullptr;  // The latest run's, as are the rest.
  std::vector<CUfunction> identities_;
  std::vector<std::uint64_t> parameters_;
  std::vector<std::size_t> call_records_;
};

}  // namespace

std::unique_ptr<compiler::Runner> graph_runner(Context& context, KernelCache& cache,
                                               compiler::Plan plan) {
  context.make_current();
  return std::make_unique<GraphRunner>(context, cache, std::move(plan));
}

}  // namespace weft::cuda
