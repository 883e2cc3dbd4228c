// The body of the compiler's random-graph tests, which is the same on each device.
#pragma once

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <optional>

#include "jit/executors.h"
#include "tests/support/differential.h"
#include "tests/support/many_sizes.h"

namespace weft::test {

// WEFT_TEST_SEEDS asks for other graphs than `seeds`, and WEFT_TEST_REPLAY for the one in a file.
// Returns an outcome only for `seeds` themselves, since a test knows what to expect of no others.
inline std::optional<Outcome> expect_random_graphs_to_match(Device device, Seeds seeds) {
  ir::Executor& executor = compiler::compiling_executor();
  if (const char* file = std::getenv("WEFT_TEST_REPLAY")) {
    EXPECT_EQ(replay(executor, device, file).fault, "");
    return std::nullopt;
  }
  const Seeds chosen = chosen_seeds(seeds);
  const Outcome outcome = check_random_graphs(executor, device, chosen);
  std::puts(to_string(outcome).c_str());
  for (const Failure& failure : outcome.failures) ADD_FAILURE() << to_string(failure);
  return chosen == seeds ? std::optional(outcome) : std::nullopt;
}

// The same for graphs with symbols, each at many sizes.
inline std::optional<SizesOutcome> expect_random_graphs_to_match_at_many_sizes(Device device,
                                                                               Seeds seeds) {
  const Seeds chosen = chosen_seeds(seeds);
  const SizesOutcome outcome = check_at_many_sizes(compiler::compiling_executor(), device, chosen);
  std::puts(to_string(outcome).c_str());
  for (const std::string& failure : outcome.failures) ADD_FAILURE() << failure;
  if (chosen.count >= seeds.count) {
    EXPECT_GT(outcome.served_share(), 0.85);
  }
  return chosen == seeds ? std::optional(outcome) : std::nullopt;
}

}  // namespace weft::test
