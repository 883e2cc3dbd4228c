#include "runtime/cpu/contention.h"

#include <gtest/gtest.h>
#include <unistd.h>
#include <weft/settings.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "runtime/base/processors.h"
#include "runtime/cpu/thread_pool.h"

namespace weft {
namespace {

// It ends only if idle threads stop spinning beside other work, and start again after it.
void share_the_processors_for_a_while() {
  alarm(120);
  unsetenv("OMP_WAIT_POLICY");
  unsetenv("GOMP_SPINCOUNT");
  set_num_threads(2);
  std::vector<std::jthread> others(std::size_t{2} * std::thread::hardware_concurrency());
  for (std::jthread& other : others) {
    other = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  while (!spinning_is_suspended()) parallel_ranges(2, [](std::int64_t, std::int64_t) {});
  others.clear();
  while (spinning_is_suspended()) usleep(1000);
  std::_Exit(0);
}

TEST(ContentionDeathTest, IdleThreadsDoNotSpinWhileOthersWantTheirProcessors) {
  if (usable_processors() < 2 || !std::filesystem::exists("/proc/thread-self/schedstat"))
    GTEST_SKIP() << "it needs two processors, and the scheduler's statistics";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(share_the_processors_for_a_while(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft
