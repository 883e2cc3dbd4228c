// What a profile has seen.
#pragma once

#include <weft/profiler.h>

#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/visibility.h"

namespace weft::profiler::detail {

inline constexpr char kRangeKind[] = "range";

// Launches that agree in all of this share a row.
struct Activity {
  std::string kind;
  std::string name;
  std::vector<std::string> ops;
  int gpu = -1;  // Its index; -1 on the host.
  std::size_t bytes = 0;
  double flops = 0;

  friend auto operator<=>(const Activity&, const Activity&) = default;
};

// In nanoseconds, on a steady clock.
std::int64_t now();

struct Event {
  const Activity* activity = nullptr;  // Lives as long as the session.
  std::int64_t start = 0;
  std::int64_t end = 0;
  int thread = 0;
};

// Thread-safe.
class WEFT_INTERNAL Session {
 public:
  explicit Session(std::size_t max_events) : max_events_(max_events) {}

  void add(const Activity& activity, std::int64_t start, std::int64_t end);
  // add() does nothing from now on.
  void close();

  std::int64_t started() const { return started_; }
  std::vector<Row> rows() const;
  std::vector<Event> events() const;
  std::int64_t dropped_events() const;

 private:
  struct Totals {
    std::int64_t calls = 0;
    std::int64_t nanoseconds = 0;
  };

  const std::size_t max_events_;
  const std::int64_t started_ = now();
  mutable ForkSafeMutex mutex_;
  bool closed_ = false;
  std::map<Activity, Totals> totals_;
  std::vector<Event> events_;
  std::int64_t dropped_events_ = 0;
};

using Sessions = std::vector<std::shared_ptr<Session>>;

inline std::atomic<bool> any_session_active = false;

// All that the profiler costs a launch when it is off.
inline bool profiling() { return any_session_active.load(std::memory_order_relaxed); }

Sessions active_sessions();
void activate(std::shared_ptr<Session> session);
void deactivate(const std::shared_ptr<Session>& session);

// Times the calling thread while it lives.
class WEFT_INTERNAL Range {
 public:
  explicit Range(Activity activity);
  ~Range();
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

 private:
  Activity activity_;
  Sessions sessions_ = active_sessions();
  std::int64_t start_ = now();
};

}  // namespace weft::profiler::detail
