// The compiler's CUDA path against the reference interpreter.
#include "tests/support/random_graphs.h"
#include "tests/jit/cuda/device_test.h"

namespace weft::test {
namespace {

void check(Seeds seeds) {
  if (const auto outcome = expect_random_graphs_to_match(gpu(), seeds)) {
    EXPECT_GT(outcome->forward.tight_share, 0.8);
  }
}

// Fewer than on the CPU, because NVRTC and the host compiler both build every kernel.
TEST(RandomGraphs, AFewMatchTheInterpreter) { check({.first = 0, .count = 100}); }

TEST(RandomGraphsWithSymbols, AFewMatchTheInterpreterAtManySizes) {
  expect_random_graphs_to_match_at_many_sizes(gpu(), {.first = 0, .count = 10});
}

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
