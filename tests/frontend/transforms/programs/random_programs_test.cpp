#include <gtest/gtest.h>

#include <string>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "tests/frontend/transforms/programs/program.h"
#include "tests/support/differential.h"

namespace weft::test {
namespace {

constexpr Seeds kSeeds{.first = 0, .count = 300};
constexpr int kMaxFailures = 3;

// `WEFT_LOG=debug` shows each program before it runs, which finds one that crashes.
TEST(RandomPrograms, DoTheSameInterpretedEagerAndJitted) {
  const Seeds seeds = chosen_seeds(kSeeds);
  int failures = 0;
  for (std::uint32_t i = 0; i < seeds.count && failures < kMaxFailures; ++i) {
    const std::uint32_t seed = seeds.first + i;
    const Program program = random_program(seed);
    log_debug(format_text("seed {}: {}", seed, to_string(program)));
    if (find_fault(program).empty()) continue;
    const Program small = shrink(program);
    ADD_FAILURE() << "WEFT_TEST_SEEDS=" << seed << ":1: " << find_fault(small) << '\n'
                  << to_string(small);
    ++failures;
  }
}

// Statements that do not fit are left out in silence, so a slip could leave little to check.
TEST(RandomPrograms, UseEveryFeature) {
  std::string bodies;
  std::string afterwards;
  for (std::uint32_t seed = kSeeds.first; seed < kSeeds.first + kSeeds.count; ++seed) {
    const Call last = unroll(random_program(seed)).back();
    for (const Step& step : last.body) bodies += (step.nested ? "nested " : "") + step.text + '\n';
    for (const Step& step : last.after) afterwards += step.text + '\n';
  }
  for (const char* feature : {"randint",       "detach",        "transpose",
                              "permute",       "slice",         "select",
                              "reshape",       "expand",        "matmul",
                              "where",         "checkpoint",    "copy_",
                              "add_",          "mul_",          "fill_",
                              "relu_",         "backward",      "grad(), {.alpha",
                              "to_vector",     "no_grad:",      "nested",
                              "throw",         "m2 = ",         "EXPECT_ANY_THROW",
                              "index_select",  "index_add_",    "try {",
                              "in vain: ",     "shape error",   "lack of memory",
                              "frozen",        "compile fails", "given",
                              "from integers", "from reals"}) {
    EXPECT_NE(bodies.find(feature), std::string::npos) << feature;
  }
  EXPECT_NE(afterwards.find("result.sum().backward"), std::string::npos);
}

}  // namespace
}  // namespace weft::test
