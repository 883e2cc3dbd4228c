#include "runtime/cpu/contention.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft/settings.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "runtime/base/processors.h"
#include "runtime/cpu/thread_pool.h"

namespace weft {
namespace {

// Starts other work on every processor, beside a pool of two threads.
std::vector<std::jthread> crowd_the_processors() {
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
  return others;
}

void use_the_pool() {
  parallel_ranges(2, [](std::int64_t, std::int64_t) {});
}

// It ends only if idle threads stop spinning beside other work, and start again after it.
void share_the_processors_for_a_while() {
  std::vector<std::jthread> others = crowd_the_processors();
  while (!spinning_is_suspended()) use_the_pool();
  others.clear();
  while (spinning_is_suspended()) usleep(1000);
  std::_Exit(0);
}

// The address space is left with room for the stack of one more thread.
void share_the_processors_at_the_limit_of_threads() {
  const std::vector<std::jthread> others = crowd_the_processors();
  use_the_pool();
  constexpr std::size_t kStack = std::size_t{1} << 30;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStack);
  pthread_setattr_default_np(&attributes);
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * getpagesize() + kStack * 3 / 2;
  const rlimit limit{bytes, bytes};
  if (setrlimit(RLIMIT_AS, &limit) != 0) std::_Exit(2);
  // A suspension that finds no room may end before it is seen.
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (!spinning_is_suspended() && std::chrono::steady_clock::now() < end) use_the_pool();
  while (spinning_is_suspended()) usleep(1000);
  std::_Exit(0);
}

class ContentionDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (usable_processors() < 2 || !std::filesystem::exists("/proc/thread-self/schedstat"))
      GTEST_SKIP() << "it needs two processors, and the scheduler's statistics";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
};

TEST_F(ContentionDeathTest, IdleThreadsDoNotSpinWhileOthersWantTheirProcessors) {
  EXPECT_EXIT(share_the_processors_for_a_while(), testing::ExitedWithCode(0), "");
}

TEST_F(ContentionDeathTest, AProcessThatMayStartNoMoreThreadsLivesOn) {
  EXPECT_EXIT(share_the_processors_at_the_limit_of_threads(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft
