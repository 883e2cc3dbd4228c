#include "runtime/cpu/contention.h"

#include <fcntl.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/environment.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// A sample takes about 10 us, and its interval spans several of the scheduler's turns.
constexpr milliseconds kSampleInterval(20);
// Threads that do not spin say little about what spinning would cost, so it is simply tried again.
// A failed try loses one or two intervals, and doubles the time until the next.
constexpr milliseconds kShortestSuspension(200);
constexpr milliseconds kLongestSuspension(1600);
// Room for the threads that the program may start while a suspension starts its own.
constexpr int kSpareThreads = 16;

// As OpenMP counted them when it started.
const int kProcessors = omp_get_num_procs();

// How long the calling thread has been ready to run but without a processor, since it last asked.
std::int64_t nanoseconds_kept_waiting() {
  thread_local std::int64_t before = 0;
  // Not a stream, which might throw for want of memory inside a parallel region.
  std::array<char, 64> text{};
  const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const bool has_text = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  // The time on a processor comes first.
  const char* second = has_text ? std::strchr(text.data(), ' ') : nullptr;
  const std::int64_t waiting = second == nullptr ? 0 : std::strtoll(second, nullptr, 10);
  return waiting - std::exchange(before, waiting);
}

// Whether so many more threads can live at once, which a container may limit.
bool has_room_for(int threads) {
  std::mutex gate;
  std::vector<std::jthread> started;
  const std::scoped_lock closed(gate);
  try {
    while (std::ssize(started) < threads)
      started.emplace_back([&gate] { const std::scoped_lock passed(gate); });
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// GNU OpenMP reads its spin count before Weft is loaded, and has no function to set it. But its
// manual (GOMP_SPINCOUNT) says that it spins only 100 times while it has more threads than there
// are processors. So a suspension is a second team, which sleeps.
class Suspension {
 public:
  Suspension() {
    // A child would count the team's threads for ever, without having them.
    pthread_atfork([] { instance().stop_and_lock(); }, unlock, unlock);
  }

  static Suspension& instance() {
    // Never destroyed: the destructor of a user's static may still run an op.
    static auto* const suspension = new Suspension;
    return *suspension;
  }

  bool active() const { return active_; }

  void start(int extra_threads, Clock::time_point now) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || active_) return;
    length_ = now < end_ + kShortestSuspension ? std::min(2 * length_, kLongestSuspension)
                                               : kShortestSuspension;
    end_ = now + length_;
    active_ = true;
    try {
      leader_ = std::jthread([this, extra_threads, end = end_](const std::stop_token& stop) {
        lead(extra_threads, end, stop);
      });
    } catch (const std::exception&) {
      active_ = false;  // With no thread or no memory to be had, spinning is only slow.
    }
  }

 private:
  // OpenMP keeps a team until the thread that started it ends.
  void lead(int extra_threads, Clock::time_point end, const std::stop_token& stop) {
    // OpenMP ends the process if it cannot start a thread.
    if (!has_room_for(extra_threads + kSpareThreads)) {
      active_ = false;
      return;
    }
#pragma omp parallel num_threads(1 + extra_threads)
    {
#pragma omp barrier  // The compiler would drop an empty region.
    }
    try {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_until(lock, stop, end, [] { return false; });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it ends early.
    }
    active_ = false;
  }

  void stop_and_lock() {
    mutex_.lock();
    leader_ = {};
  }
  static void unlock() { instance().mutex_.unlock(); }

  std::mutex mutex_;
  std::atomic<bool> active_ = false;
  milliseconds length_ = kShortestSuspension;
  Clock::time_point end_;
  std::jthread leader_;
};

// Made as Weft is loaded, so that no parallel region can fail for want of its memory.
[[maybe_unused]] const Suspension& kSuspension = Suspension::instance();

}  // namespace

void watch_for_contention(int threads) {
  static const bool chosen =
      !environment("OMP_WAIT_POLICY").empty() || !environment("GOMP_SPINCOUNT").empty();
  if (chosen || threads == 1 || threads > kProcessors) return;
  thread_local Clock::time_point sampled;
  thread_local bool was_spinning = false;
  const Clock::time_point now = Clock::now();
  if (now - sampled < kSampleInterval) return;

  const std::chrono::nanoseconds interval = now - std::exchange(sampled, now);
  std::int64_t waited = 0;
#pragma omp parallel num_threads(threads) reduction(+ : waited)
  waited += nanoseconds_kept_waiting();
  // Two processes on the same processors each wait for half of the time.
  const bool contended = was_spinning && waited > threads * interval.count() / 4;
  if (contended) Suspension::instance().start(kProcessors - threads + 1, now);
  was_spinning = !spinning_is_suspended();
}

bool spinning_is_suspended() { return Suspension::instance().active(); }

}  // namespace weft
