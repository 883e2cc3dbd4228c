#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "tests/fuzz/targets.h"

namespace weft::fuzz {
namespace {

class Fuzz : public testing::TestWithParam<Target> {};

// With WEFT_FUZZ_CORPUS, also writes the seeds into that folder.
TEST_P(Fuzz, AcceptsItsSeedsAndSurvivesDamage) {
  const Target& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    EXPECT_NO_THROW(target.parse(seeds[i])) << "seed " << i;
    if (const char* corpus = std::getenv("WEFT_FUZZ_CORPUS")) {
      std::ofstream(std::filesystem::path(corpus) / ("seed-" + std::to_string(i))) << seeds[i];
    }
  }

  std::mt19937 random(1);
  int refusals = 0;
  for (std::size_t i = 0; i < 300; ++i) {
    std::string input = seeds[i % seeds.size()];
    if (input.empty()) continue;
    input[random() % input.size()] = static_cast<char>(random());
    if (i % 3 == 0) input.resize(random() % input.size());
    refusals += target.accepts(input) ? 0 : 1;
  }
  EXPECT_GT(refusals, 0);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(targets().begin(), targets().end()),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace weft::fuzz
