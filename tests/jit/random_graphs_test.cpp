// The compiler and the CPU back end, against the interpreter.
#include <gtest/gtest.h>
#include <weft/settings.h>

#include "jit/executors.h"
#include "tests/support/differential.h"

namespace weft::test {
namespace {

class RandomGraphs : public testing::Test {
 protected:
  ~RandomGraphs() override {
    set_cpu_target(target_);
    set_num_threads(threads_);
  }

  static void check(Seeds seeds) {
    if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
    const Outcome outcome =
        check_random_graphs(compiler::compiling_executor(), Device::cpu(), chosen_seeds(seeds));
    for (const std::string& failure : outcome.failures) ADD_FAILURE() << failure;
  }

 private:
  std::string target_ = cpu_target();
  int threads_ = get_num_threads();
};

TEST_F(RandomGraphs, MatchOnThisProcessor) { check({.first = 0, .count = 250}); }

#if defined(__x86_64__)
// Narrow vectors, with no masked accesses and no conversions for half types.
TEST_F(RandomGraphs, MatchOnTheOldestProcessorWithThreeThreads) {
  set_cpu_target("x86-64");
  set_num_threads(3);
  check({.first = 1000, .count = 60});
}
#endif

}  // namespace
}  // namespace weft::test
