#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

#include "tracer/ir/sizes/extents.h"
#include "tracer/ir/sizes/generalize.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::ir {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(Sizes, EqualExpressionsHaveOneForm) {
  Symbols symbols(Heuristics::Estimated);
  const Size b = symbols.add(3, 256);
  const Size t = symbols.add(50, 256);
  EXPECT_TRUE(same((t + 1) * b * 64, 64 * b + b * t * 64));
  EXPECT_TRUE(same(floor_divide(floor_divide(t + 1, 2) + 1, 2), floor_divide(t + 3, 4)));
  EXPECT_TRUE(same(floor_divide(6 * t + 5, 2), 3 * t + 2));
  EXPECT_TRUE(same(exact_quotient((t + 1) * (b + 2), t + 1).value(), b + 2));
  EXPECT_EQ(to_string(Extents{2 * b * t + 1, floor_divide(t + 1, 2)}),
            "[2*s0*s1 + 1, floor((s1 + 1)/2)]");
  EXPECT_THAT(symbols.describe_guards(), IsEmpty());
}

TEST(Sizes, OnlyWhatCannotBeProvedIsGuarded) {
  Symbols symbols(Heuristics::Estimated);
  const Size n = symbols.add(64, 256);
  EXPECT_TRUE(n > 0 && n <= n * n && n / 2 * 2 <= n && divide_up(n, 16) >= 1 && n != 0);
  EXPECT_FALSE(same(n, 64) || surely_less(8, n) || is_multiple(n, 16) || likely_less(n, 100));
  EXPECT_THAT(symbols.describe_guards(), IsEmpty());

  EXPECT_TRUE(n > 8 && n > 4 && n != 100);
  EXPECT_THAT(symbols.describe_guards(), ElementsAre("s0 - 9 >= 0", "s0 - 100 != 0"));
}

TEST(Sizes, GuardedHeuristicsFollowTheSample) {
  Symbols symbols(Heuristics::Guarded);
  const Size n = symbols.add(64, 256);
  EXPECT_TRUE(is_multiple(n, 16) && likely_less(n, 100));
  const Formulas formulas = symbols.formulas({});
  EXPECT_TRUE(formulas.evaluate(std::vector<std::int64_t>{96}));
  EXPECT_FALSE(formulas.evaluate(std::vector<std::int64_t>{95}));
  EXPECT_FALSE(formulas.evaluate(std::vector<std::int64_t>{112}));
}

TEST(Sizes, EqualitiesEliminateSymbols) {
  const std::vector<std::int64_t> slots = {12, 3, 4, 13, 1};
  const Generalized general =
      generalize(slots, separate_slots(slots), Heuristics::Estimated, [](const Generalized& given) {
        const std::vector<Size>& s = given.slots;
        EXPECT_TRUE(s[0] == s[1] * s[2] && s[3] == s[0] + 1);
      });
  EXPECT_EQ(to_string(Extents(general.slots)), "[s0*s1, s0, s1, s0*s1 + 1, 1]");
  const Size twice = 2 * general.slots[0];
  const SizeMatcher matcher = general.matcher({&twice, 1});
  EXPECT_THAT(matcher.match(std::vector<std::int64_t>{35, 5, 7, 36, 1})->extras, ElementsAre(70));
  EXPECT_FALSE(matcher.match(std::vector<std::int64_t>{35, 5, 7, 37, 1}));
  EXPECT_FALSE(matcher.match(std::vector<std::int64_t>{0, 0, 7, 1, 1}));
}

TEST(Sizes, ATemplateLeavesOpenWhichSizeBroadcasts) {
  Symbols symbols(Heuristics::Deferred);
  const Size a = symbols.add(5, 256);
  const Size b = symbols.add(1, 256);
  const Size both = broadcast_sizes(a, b).value();
  EXPECT_TRUE(same(broadcast_sizes(b, both).value(), both));
  const Formulas formulas = symbols.formulas({&both, 1});
  for (const std::vector<std::int64_t>& sizes : {std::vector<std::int64_t>{7, 1}, {1, 7}, {7, 7}}) {
    EXPECT_THAT(formulas.evaluate(sizes).value(), ElementsAre(7));
  }
  EXPECT_FALSE(formulas.evaluate(std::vector<std::int64_t>{7, 2}));
}

// Random arithmetic and questions. Every answer that must hold for all sizes is added to `values`.
std::vector<Size> random_arithmetic(unsigned seed, std::vector<Size> values,
                                    std::vector<std::pair<std::size_t, std::size_t>>* proved) {
  std::mt19937 random(seed);
  for (int step = 0; step < 10; ++step) {
    const std::size_t i = random() % values.size();
    const std::size_t j = random() % values.size();
    const Size a = values[i];
    const Size b = values[j];
    const Size constant = 1 + random() % 6;
    if (proved != nullptr && surely_at_most(a, b)) proved->emplace_back(i, j);
    const std::function<Size()> choices[] = {
        [&] { return a + b; },
        [&] { return a - b; },
        [&] { return a - constant; },
        [&] { return a * constant; },
        [&] { return a * values[j % 2]; },
        [&] { return floor_divide(a, constant); },
        [&] { return a % constant; },
        [&] { return divide_up(max(a, 0), max(b, 1)); },
        [&] { return min(a, b); },
        [&] { return Size(a < b); },
        [&] { return Size(a == constant); },
    };
    values.push_back(choices[random() % std::size(choices)]());
  }
  return values;
}

TEST(Sizes, AgreeWithIntegersWhereverTheGuardsHold) {
  int served = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Symbols symbols(Heuristics::Estimated);
    const std::vector start{symbols.add(1 + seed % 13, 256), symbols.add(1 + seed % 7, 256)};
    std::vector<std::pair<std::size_t, std::size_t>> proved;
    const Formulas formulas = symbols.formulas(random_arithmetic(seed, start, &proved));
    ASSERT_TRUE(formulas.evaluate(symbols.samples())) << seed;
    for (const std::int64_t x : {1, 2, 3, 8, 29}) {
      for (const std::int64_t y : {1, 2, 5, 12}) {
        const auto found = formulas.evaluate(std::vector{x, y});
        if (!found) continue;
        ++served;
        ASSERT_EQ(*found, Extents(random_arithmetic(seed, {x, y}, nullptr)).pinned().to_vector())
            << seed;
        for (const auto& [i, j] : proved) ASSERT_LE((*found)[i], (*found)[j]) << seed;
      }
    }
  }
  EXPECT_GT(served, 15'000);
}

}  // namespace
}  // namespace weft::ir
