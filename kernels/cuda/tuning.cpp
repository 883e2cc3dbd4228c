#include "kernels/cuda/tuning.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <mutex>

#include "kernels/cuda/errata.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/handles.h"
#include "runtime/cuda/versions.h"

namespace weft::cuda {
namespace {

// Events resolve about half a microsecond, and the host takes longer to queue a small call than the
// GPU takes to run it. So a sample is a replay of several calls that lasts about this long.
constexpr double kSampleMicroseconds = 200;
constexpr int kMaxCallsPerSample = 10;
constexpr int kSamples = 3;

// The most that queueing adds to the time of one uncaptured call.
constexpr double kQueueingMicroseconds = 100;

class Stopwatch {
 public:
  explicit Stopwatch(const kernels::Arguments& arguments)
      : arguments_(arguments), stream_(static_cast<CUstream>(arguments.stream)) {}

  // Microseconds for one call inside a graph. The figure is rough if it is far over `to_beat`.
  double time(const kernels::Call& call, double to_beat) {
    const auto run = [&] { call.run(arguments_); };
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

  kernels::Arguments arguments_;
  CUstream stream_;
  Event start_{Event::Timing::On};
  Event stop_{Event::Timing::On};
};

class Gpu final : public kernels::TuningDevice {
 public:
  explicit Gpu(Context& context) : context_(context) {}

  Device device() const override { return context_.device(); }

  cache::Fields environment() const override {
    return {{"gpu", format_text("{}, with {} multiprocessors", context_.name(),
                                context_.multiprocessors())},
            {"driver", driver_version()},
            {"cudnn", cudnn_version()},
            {"cublaslt", cublaslt_version()}};
  }

  kernels::CallRef planning(const std::function<kernels::CallRef()>& plan) override {
    const std::scoped_lock lock(planning_);
    return with_room(device(), plan);
  }

  // It bypasses the cache, where it would linger and count towards the program's peak.
  std::shared_ptr<std::byte> scratch(std::size_t bytes) override {
    context_.make_current();
    void* data = allocate_uncached(bytes);
    if (data == nullptr) {
      throw OutOfMemoryError(format_text("{} has no {} bytes to try calls in", device(), bytes));
    }
    return {static_cast<std::byte*>(data), [this](std::byte* held) {
              driver().cuStreamSynchronize(context_.work_stream());  // It may still be filling.
              driver().cuMemFree(device_address(held));
            }};
  }

  bool run(const kernels::Call& call, const kernels::Arguments& arguments) override {
    bool ran = false;
    on_private_stream(arguments, [&](const kernels::Arguments& own) {
      ran = attempt(call, own, [&] { call.run(own); });
    });
    return ran;
  }

  std::vector<double> time(std::span<const kernels::CallRef> calls,
                           const kernels::Arguments& arguments) override {
    std::vector<double> seconds;
    on_private_stream(arguments, [&](kernels::Arguments own) {
      own.packed = nullptr;
      Stopwatch stopwatch(own);
      double best = std::numeric_limits<double>::infinity();
      for (const kernels::CallRef& call : calls) {
        double microseconds = std::numeric_limits<double>::infinity();
        attempt(*call, own, [&] { microseconds = stopwatch.time(*call, best); });
        best = std::min(best, microseconds);
        seconds.push_back(microseconds * 1e-6);
      }
    });
    return seconds;
  }

 private:
  void on_private_stream(kernels::Arguments arguments,
                         const std::function<void(const kernels::Arguments&)>& use) {
    context_.make_current();
    const std::unique_lock turn = library_turn(context_);
    // It fills the operands, and its other work would disturb timings.
    synchronize(context_.work_stream());
    PrivateStreams& streams = context_.private_streams();
    const std::scoped_lock lock(streams.mutex);
    arguments.stream = streams.main;
    use(arguments);
  }

  // Waits for the work. False if the call is refused, as some are only when run or captured.
  static bool attempt(const kernels::Call& call, const kernels::Arguments& arguments,
                      const std::function<void()>& queue_work) {
    auto* const stream = static_cast<CUstream>(arguments.stream);
    try {
      queue_work();
      synchronize(stream);
      return true;
    } catch (const Error& error) {
      // A kernel that faults is another matter: it ends the context, and every later wait says so.
      if (driver().cuStreamSynchronize(stream) != CUDA_SUCCESS) {
        fail("{} failed while it was tuned, and this process cannot use the GPU again: {}",
             call.name(), error.what());
      }
      log_debug(format_text("  {}: {}", call.name(), error.what()));
      return false;
    }
  }

  Context& context_;
  std::mutex planning_;  // Timings need the GPU to themselves.
};

}  // namespace

std::unique_ptr<kernels::TuningDevice> tuning_device(Context& context) {
  return std::make_unique<Gpu>(context);
}

}  // namespace weft::cuda
