#include "jit/profiler/cuda/gpu_timer.h"

#include <weft/error.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "runtime/base/log.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/handles.h"

namespace weft::profiler::detail {
namespace {

// The host waits when it is this many launches ahead, which bounds the events that exist.
constexpr std::size_t kMaxUnreadLaunches = 4096;

std::int64_t nanoseconds_between(const cuda::Event& start, const cuda::Event& end) {
  return std::max<std::int64_t>(0, std::llround(1000 * end.microseconds_since(start)));
}

class Timeline {
 public:
  explicit Timeline(Device device) : context_(cuda::Context::of(device)) {}

  void time(const Activity& activity, const std::function<void()>& launch) {
    if (unread_.empty()) align_clocks();
    if (unread_.size() >= kMaxUnreadLaunches) read_oldest();
    Launch timed{activity, active_sessions(), take_event(), take_event()};
    timed.start.record(context_.work_stream());
    launch();
    timed.end.record(context_.work_stream());
    unread_.push_back(std::move(timed));
  }

  void collect() {
    if (!unread_.empty()) context_.make_current();
    while (!unread_.empty()) read_oldest();
  }

 private:
  struct Launch {
    Activity activity;
    Sessions sessions;
    cuda::Event start;
    cuda::Event end;
  };

  cuda::Event take_event() {
    if (spare_.empty()) return cuda::Event(cuda::Event::Timing::On);
    cuda::Event event = std::move(spare_.back());
    spare_.pop_back();
    return event;
  }

  void align_clocks() {
    if (!known_) known_ = take_event();
    known_->record(context_.work_stream());
    known_->synchronize();
    known_time_ = std::max(known_time_, now());
  }

  // Each time counts from the one before, since CUDA gives an interval as a float.
  void read_oldest() {
    Launch launch = std::move(unread_.front());
    unread_.pop_front();
    launch.end.synchronize();
    const std::int64_t start = known_time_ + nanoseconds_between(*known_, launch.start);
    known_time_ = start + nanoseconds_between(launch.start, launch.end);
    for (const auto& session : launch.sessions) session->add(launch.activity, start, known_time_);
    spare_.push_back(std::move(launch.start));
    spare_.push_back(std::exchange(*known_, std::move(launch.end)));
  }

  const cuda::Context& context_;
  std::deque<Launch> unread_;
  std::vector<cuda::Event> spare_;
  // The latest event that was read, and when it happened on the host's clock.
  std::optional<cuda::Event> known_;
  std::int64_t known_time_ = 0;
};

struct Timelines {
  // Also keeps one thread's launch from falling between another's events.
  std::mutex mutex;
  std::map<int, Timeline> by_gpu;
};

Timelines& timelines() {
  // Never destroyed: the driver shuts down at a time of its own choosing.
  static auto* const instance = new Timelines;
  return *instance;
}

void collect_at_exit() {
  try {
    if (profiling()) collect_gpu_times();
  } catch (const Error& error) {
    log_warning(error.what());
  }
}

}  // namespace

void time_on_gpu(const Activity& activity, const std::function<void()>& launch) {
  // Registered after the driver's own exit handlers, and so run before them.
  [[maybe_unused]] static const int registered = std::atexit(collect_at_exit);
  const std::scoped_lock lock(timelines().mutex);
  timelines()
      .by_gpu.try_emplace(activity.gpu, Device::cuda(activity.gpu))
      .first->second.time(activity, launch);
}

void collect_gpu_times() {
  const std::scoped_lock lock(timelines().mutex);
  for (auto& [gpu, timeline] : timelines().by_gpu) timeline.collect();
}

}  // namespace weft::profiler::detail
