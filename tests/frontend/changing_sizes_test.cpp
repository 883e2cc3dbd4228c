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

TEST_P(ChangingSizes, FreezingWidensWhatWasOneWheneverItVaried) {
  const std::vector<std::vector<Shape>> histories = {{{2, 5}, {3, 5}, {3, 1}}, {{1, 5}, {4, 1}}};
  for (const std::vector<Shape>& shapes : histories) {
    const auto f = total({.max_compiles = 10, .max_programs = 3});
    for (const Shape& shape : shapes) f(ones(shape, here()));
    f.freeze();
    for (const Shape& refused : {Shape{2}, Shape{2, 2, 2}, Shape{}, Shape{2, 2, 2, 2}}) {
      EXPECT_ERROR(f(ones(refused, here())), "the function is frozen");
    }
    EXPECT_VALUES(f(table(4, 7)), 56);
  }
}

TEST_P(ChangingSizes, ManySizesThatAreOneByTurnsShareAFewPrograms) {
  const auto f = jit([](const std::vector<Tensor>& pieces) { return cat(pieces).sum(); });
  for (int call = 0; call < 64; ++call) {
    std::vector<Tensor> pieces;
    double length = 0;
    for (int i = 0; i < 6; ++i) {
      pieces.push_back(ones({(call >> i & 1) != 0 ? 1 : 2 + (call + 1) * (i + 1) % 17}, here()));
      length += static_cast<double>(pieces.back().numel());
    }
    EXPECT_VALUES(f(pieces), length);
  }
  EXPECT_LE(f.stats().programs, 10);
}

TEST_P(ChangingSizes, ANegativeSizeVariesToo) {
  const Tensor x = ones({20}, here());
  const auto f = jit([&](int cut) { return pad(x, {0, -cut}).sum(); });
  for (int cut = 2; cut < 12; ++cut) EXPECT_VALUES(f(cut), 20.0 - cut);
  EXPECT_EQ(f.stats().programs, 2);
}

TEST_P(ChangingSizes, ASizeThatKeepsComingBackEarnsAProgram) {
  const bool tuned = tuning_enabled();
  set_tuning_enabled(true);
  const auto f = total();
  const auto limited = total({.max_compiles = 5});
  for (int call = 0; call < 80; ++call) {
    for (const auto* function : {&f, &limited}) (*function)(table(call == 0 ? 2 : 6, 4));
  }
  EXPECT_EQ(f.stats().programs, 3);
  EXPECT_THAT(f.explain(), testing::Not(testing::HasSubstr("varies")));
  EXPECT_EQ(limited.stats().programs, 2);

  for (int call = 0; call < 300; ++call) f(table(7 + call / 100, 4));
  EXPECT_EQ(f.stats().programs, 3) << "sizes that each stay for a while earn no more";
  set_tuning_enabled(tuned);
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
