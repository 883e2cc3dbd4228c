#include "runtime/base/progress.h"

#include <chrono>
#include <mutex>

#include "runtime/base/check.h"
#include "runtime/base/fork.h"
#include "runtime/base/log.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

constinit ForkSafeMutex mutex;
int compiles = 0;
Clock::time_point start;

}  // namespace

Progress::Progress() {
  const std::scoped_lock lock(mutex);
  if (compiles++ == 0) start = Clock::now();
}

Progress::~Progress() {
  const std::scoped_lock lock(mutex);
  if (--compiles == 0) clear_status();
}

void Progress::report(std::string_view activity) {
  const std::scoped_lock lock(mutex);
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  if (compiles == 0 || elapsed < std::chrono::seconds(1)) return;
  show_status(format_text("weft: {} ({:.1f} s)", activity, elapsed.count()));
}

}  // namespace weft
