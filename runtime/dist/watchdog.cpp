#include "runtime/dist/watchdog.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/check.h"

namespace weft::dist {

class Watchdog {
 public:
  // Never destroyed: ranks wait for each other as they exit.
  static Watchdog& get() {
    static auto* const instance = new Watchdog;
    return *instance;
  }

  std::mutex mutex;
  std::vector<Deadline*> deadlines;

 private:
  static constexpr std::chrono::duration<double> kTick{0.05};

  Watchdog() {
    std::thread([this] {
      while (true) tick();
    }).detach();
  }

  // Counting ticks, not reading a clock, lets a job that was suspended as a whole carry on.
  void tick() {
    std::this_thread::sleep_for(kTick);
    const std::scoped_lock lock(mutex);
    for (Deadline* deadline : deadlines) {
      if (deadline->waited_ >= deadline->limit_) {
        end_job(format_text("after {:g} s, {}. WEFT_DIST_TIMEOUT sets how long ranks wait",
                            deadline->limit_, deadline->wait_));
      }
      deadline->waited_ += kTick.count();
    }
  }
};

void end_job(std::string_view message) {
  // Not through stdio, whose locks the stuck thread may hold.
  const std::string line = format_text("weft: ending the job: {}\n", message);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
  std::_Exit(EXIT_FAILURE);
}

Deadline::Deadline(std::string wait, double seconds) : wait_(std::move(wait)), limit_(seconds) {
  const std::scoped_lock lock(Watchdog::get().mutex);
  Watchdog::get().deadlines.push_back(this);
}

Deadline::~Deadline() {
  const std::scoped_lock lock(Watchdog::get().mutex);
  std::erase(Watchdog::get().deadlines, this);
}

void Deadline::describe(std::string wait) {
  const std::scoped_lock lock(Watchdog::get().mutex);
  wait_ = std::move(wait);
}

}  // namespace weft::dist
