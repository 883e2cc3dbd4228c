#include <gtest/gtest.h>
#include <weft/cache.h>
#include <weft/weft.h>

#include <cstdio>
#include <set>
#include <string>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "tests/frontend/io/files.h"
#include "tests/frontend/transforms/sized_programs/sized_program.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/differential.h"

namespace weft::test {
namespace {

constexpr int kMaxFailures = 3;
constexpr Seeds kOnCpu{.first = 0, .count = 30};

// `WEFT_LOG=debug` shows each program before it runs, and `info` each routine call that compiled.
void check_random_programs(Device device, Seeds usual) {
  const Seeds seeds = chosen_seeds(usual);
  SizedVerdict total;
  int count = 0;
  for (int failures = 0; std::cmp_less(count, seeds.count) && failures < kMaxFailures; ++count) {
    const std::uint32_t seed = seeds.first + count;
    const SizedProgram program = random_sized_program(seed);
    log_debug(format_text("seed {}: {}", seed, to_string(program)));
    const SizedVerdict verdict = check_sized_program(program, device);
    total.calls += verdict.calls;
    total.failed_calls += verdict.failed_calls;
    total.routine_calls += verdict.routine_calls;
    total.routine_misses += verdict.routine_misses;
    total.programs += verdict.programs;
    if (verdict.fault.empty()) continue;
    const SizedProgram small = shrink(program, device);
    ADD_FAILURE() << "WEFT_TEST_SEEDS=" << seed
                  << ":1: " << check_sized_program(small, device).fault << '\n'
                  << to_string(small);
    ++failures;
  }
  std::puts(format_text("{} functions in {} programs, {} calls ({} rightly failed); {} of {} "
                        "routine calls needed a program",
                        count, total.programs, total.calls, total.failed_calls,
                        total.routine_misses, total.routine_calls)
                .c_str());
  if (seeds.count < usual.count) return;
  EXPECT_LT(total.failed_calls, total.calls / 5);
  EXPECT_LE(total.routine_misses, total.routine_calls / 10);
}

TEST(SizedPrograms, MatchTheInterpreterOnTheCpu) {
  if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
  check_random_programs(Device::cpu(), kOnCpu);
}

TEST(SizedPrograms, MatchTheInterpreterOnCuda) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
  const ScopedTf32 strict(kStrictFloat32);
  check_random_programs(Device::cuda(), {.first = 100, .count = 4});
}

class StoredSizedPrograms : public FileTest {};

// The second time, each function resizes programs that it has loaded.
TEST_F(StoredSizedPrograms, MatchTheInterpreter) {
  if (!WEFT_WITH_CPU) GTEST_SKIP() << "without its back end, the CPU interprets";
  const ScopedSetting<cache_directory, set_cache_directory> folder(folder_.string());
  const ScopedSetting<cache_enabled, set_cache_enabled> enabled(true);
  check_random_programs(Device::cpu(), kOnCpu);
  const std::int64_t hits = cache_stats().hits;
  check_random_programs(Device::cpu(), kOnCpu);
  EXPECT_GT(cache_stats().hits, hits);
}

// An operation that suits no operand is left out in silence.
TEST(SizedPrograms, UseEveryOperation) {
  std::set<const Operation*> unused;
  for (const Operation& operation : operations()) unused.insert(&operation);
  for (std::uint32_t seed = 0; seed < 2000 && !unused.empty(); ++seed) {
    for (const auto& statement : random_sized_program(seed).statements)
      unused.erase(statement.operation);
  }
  for (const Operation* operation : unused) ADD_FAILURE() << operation->text;
}

}  // namespace
}  // namespace weft::test
