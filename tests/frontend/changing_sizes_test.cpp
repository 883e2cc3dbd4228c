// Which programs a jitted function makes as its sizes change.
#include <gmock/gmock.h>
#include <weft/weft.h>

#include <thread>
#include <vector>

#include "tests/frontend/modes.h"

namespace weft::test {
namespace {

class ChangingSizes : public ModeTest {
 protected:
  void SetUp() override {
    ModeTest::SetUp();
#if !WEFT_WITH_CPU
    if (!GetParam().on_gpu) GTEST_SKIP() << "the interpreter takes one size at a time";
#endif
  }

  static Tensor table(std::int64_t rows, std::int64_t columns) {
    return ones({rows, columns}, here());
  }
  static auto total(const JitOptions& options = {}) {
    return jit([](const Tensor& x) { return (x + 1).sum(); }, options);
  }
};

WEFT_JITTED_ON_EACH_DEVICE(ChangingSizes);

TEST_P(ChangingSizes, SizesThatWereEqualByChanceComeApart) {
  const auto f = total();
  for (const int side : {3, 4, 9}) EXPECT_VALUES(f(table(side, side)), 2.0 * side * side);
  EXPECT_EQ(f.stats().programs, 2);
  EXPECT_THAT(f.explain(), testing::HasSubstr("varies: input 0: float32[s0, s0]"));
  for (const int rows : {5, 6, 7, 30}) EXPECT_VALUES(f(table(rows, 7)), 14.0 * rows);
  EXPECT_EQ(f.stats().programs, 3);
  EXPECT_THAT(f.explain(), testing::HasSubstr("varies: input 0: float32[s0, s1]"));
}

TEST_P(ChangingSizes, AFrozenFunctionServesEverySizeThatHasVaried) {
  for (const int second : {5, 1}) {
    const auto f = total();
    for (const int rows : {3, second}) f(table(rows, 4));
    f.freeze();
    for (const int rows : {1, 2, 4, 64, 1000, 20'000}) EXPECT_VALUES(f(table(rows, 4)), 8.0 * rows);
    EXPECT_ERROR(f(table(3, 5)), "the function is frozen");
  }
}

TEST_P(ChangingSizes, ASizeThatKeepsComingBackEarnsAProgram) {
  const auto f = total();
  const auto limited = total({.max_compiles = 5});
  for (int call = 0; call < 80; ++call) {
    for (const auto* function : {&f, &limited}) (*function)(table(call == 0 ? 2 : 6, 4));
  }
  EXPECT_EQ(f.stats().programs, 3);
  EXPECT_THAT(f.explain(), testing::Not(testing::HasSubstr("varies")));
  EXPECT_EQ(limited.stats().programs, 2);
}

TEST_P(ChangingSizes, SizesThatComeFromDataShareAProgram) {
  const Tensor x = arange(40, here()).to(DType::Float32);
  const auto f = jit([&](int limit) { return (x.masked_select(x < limit) * 2).sum(); });
  for (const int limit : {5, 9}) f(limit);
  const std::int64_t programs = f.stats().programs;
  for (int limit = 2; limit < 40; limit += 3) EXPECT_VALUES(f(limit), 1.0 * limit * (limit - 1));
  EXPECT_EQ(f.stats().programs, programs);
}

TEST_P(ChangingSizes, AFailedCheckNamesTheTrueSize) {
  const auto f = jit([](const Tensor& x, const Tensor& at) {
    return x.index_select(0, (at * 2).to(DType::Int64));
  });
  for (const int rows : {7, 8}) f(table(rows, 2), floats({1, 3}));
  EXPECT_ERROR(f(table(5, 2), floats({1, 3})), "of size 5");
  EXPECT_EQ(f.stats().programs, 2);
}

TEST_P(ChangingSizes, ThreadsShareTheProgramForAllSizes) {
  const auto f = total();
  {
    std::vector<std::jthread> threads(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads[thread] = std::jthread([&f, thread, where = here()] {
        for (int rows = 2 + thread; rows < 30; rows += 4)
          EXPECT_VALUES(f(ones({rows, 3}, where)), 6.0 * rows);
      });
    }
  }
  EXPECT_EQ(f.stats().programs, 2);
}

}  // namespace
}  // namespace weft::test
