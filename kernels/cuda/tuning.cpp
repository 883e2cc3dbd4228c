#include "kernels/cuda/tuning.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "kernels/cuda/errata.h"
#include "runtime/base/arithmetic.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/handles.h"

namespace weft::cuda {
namespace {

// A nondeterministic algorithm's time counts this many times over.
constexpr double kNondeterminismPenalty = 1.1;

// Events resolve about half a microsecond, and the host takes longer to queue a small call than the
// GPU takes to run it. So a sample is a replay of several calls that lasts about this long.
constexpr double kSampleMicroseconds = 200;
constexpr int kMaxCallsPerSample = 10;
constexpr int kSamples = 3;

// The most that queueing adds to the time of one uncaptured call.
constexpr double kQueueingMicroseconds = 100;

// A small normal number in each real type.
constexpr unsigned kFillPattern = 0x3c003c00;

std::size_t aligned(std::size_t bytes) { return round_up(bytes, kBufferAlignment); }

// Scratch memory bypasses the cache, where it would linger and count towards the program's peak.
struct FreeScratch {
  void operator()(void* data) const { driver().cuMemFree(device_address(data)); }
};

class Stopwatch {
 public:
  explicit Stopwatch(const kernels::LibraryOperands& operands)
      : operands_(operands), stream_(static_cast<CUstream>(operands.stream)) {}

  // Microseconds for one call inside a graph. The figure is rough if it is far over `to_beat`.
  double time(const kernels::LibraryCall& call, double to_beat) {
    const auto run = [&] { call.run(operands_); };
    run();  // Loads the call's kernels.
    const double rough = time_once(run);
    if (rough > 2 * to_beat + kQueueingMicroseconds) return rough;

    const double expected = std::max(1.0, std::min(rough, to_beat));
    const int calls =
        std::clamp(static_cast<int>(kSampleMicroseconds / expected), 1, kMaxCallsPerSample);
    const Graph graph(stream_, [&] {
      for (int i = 0; i < calls; ++i) run();
    });
    const auto replay = [&] { graph.launch(stream_); };
    double best = std::numeric_limits<double>::infinity();
    for (int sample = 0; sample < kSamples; ++sample) {
      replay();  // Keeps the GPU busy while the timed replay is queued.
      best = std::min(best, time_once(replay));
    }
    return best / calls;
  }

 private:
  double time_once(const std::function<void()>& queue_work) {
    start_.record(stream_);
    queue_work();
    stop_.record(stream_);
    stop_.synchronize();
    return stop_.microseconds_since(start_);
  }

  kernels::LibraryOperands operands_;
  CUstream stream_;
  Event start_{Event::Timing::On};
  Event stop_{Event::Timing::On};
};

std::optional<Candidate> race(std::span<const Candidate> candidates,
                              const kernels::LibraryOperands& operands) {
  Stopwatch stopwatch(operands);
  std::optional<Candidate> winner;
  double best = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates) {
    try {
      const double time = stopwatch.time(*candidate.call, best);
      log_debug(format_text("  {}: {:.1f} us", candidate.call->name(), time));
      const double score = candidate.deterministic ? time : time * kNondeterminismPenalty;
      if (score < best) {
        best = score;
        winner = candidate;
      }
    } catch (const Error& error) {
      // Some plans are refused only when they are run or captured. A kernel that faults is another
      // matter: it ends the context, and every later wait says so.
      if (driver().cuStreamSynchronize(static_cast<CUstream>(operands.stream)) != CUDA_SUCCESS) {
        fail("{} failed while it was timed, and this process cannot use the GPU again: {}",
             candidate.call->name(), error.what());
      }
      log_debug(format_text("  {}: {}", candidate.call->name(), error.what()));
    }
  }
  return winner;
}

}  // namespace

std::optional<Candidate> fastest(Context& context, std::span<const Candidate> candidates,
                                 const OperandBytes& bytes) {
  std::size_t workspace_bytes = 0;
  for (const Candidate& candidate : candidates) {
    workspace_bytes = std::max(workspace_bytes, candidate.call->workspace_bytes());
  }
  const std::size_t b_offset = aligned(bytes.a);
  const std::size_t out_offset = b_offset + aligned(bytes.b);
  const std::size_t workspace_offset = out_offset + aligned(bytes.out);

  context.make_current();
  const std::unique_ptr<void, FreeScratch> scratch(
      allocate_uncached(workspace_offset + workspace_bytes));
  if (scratch == nullptr) return std::nullopt;
  const CUdeviceptr base = device_address(scratch.get());

  const std::unique_lock turn = library_turn(context);
  synchronize(context.work_stream());  // Other work would disturb the timings.
  PrivateStreams& streams = context.private_streams();
  const std::scoped_lock lock(streams.mutex);
  check(driver().cuMemsetD32Async(base, kFillPattern, out_offset / sizeof(kFillPattern),
                                  streams.main),
        "fill memory");
  void* b = device_pointer(base + b_offset);  // It is long enough to serve as a bias too.
  std::optional<Candidate> winner =
      race(candidates, {scratch.get(), b, device_pointer(base + out_offset),
                        device_pointer(base + workspace_offset), streams.main, b});
  synchronize(streams.main);
  return winner;
}

}  // namespace weft::cuda
