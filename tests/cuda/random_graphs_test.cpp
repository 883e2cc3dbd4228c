// The compiler's CUDA path against the reference interpreter.
#include "jit/executors.h"
#include "tests/cuda/device_test.h"
#include "tests/support/differential.h"

namespace weft::test {
namespace {

void check(Seeds seeds) {
  const Outcome outcome = check_random_graphs(compiler::compiling_executor(), gpu(), seeds);
  for (const std::string& failure : outcome.failures) ADD_FAILURE() << failure;
  EXPECT_GT(outcome.tight_share, 0.8);
}

// Few, because the host compiler builds every kernel too. WEFT_TEST_SEEDS asks for others.
TEST(RandomGraphs, AFewMatchTheInterpreter) { check(chosen_seeds({.first = 0, .count = 30})); }

// In parts, which the bundle runs side by side.
class ManyRandomGraphs : public testing::TestWithParam<std::uint32_t> {};

TEST_P(ManyRandomGraphs, MatchTheInterpreter) {
  WEFT_GPU_ONLY();
  constexpr std::uint32_t kCount = 100;
  check({.first = 1000 + GetParam() * kCount, .count = kCount});
}

INSTANTIATE_TEST_SUITE_P(Part, ManyRandomGraphs, testing::Range(0U, 12U));

}  // namespace
}  // namespace weft::test
