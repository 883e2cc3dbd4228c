// Sorting, by the CPU's call and by the network, and the binary search, against the standard
// library at many sizes.
#include <weft/sorting.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/frontend/ops/support.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using Indices = std::vector<std::int64_t>;

// Many ties, and every special value.
std::vector<double> awkward(std::int64_t count, Dice& dice) {
  std::vector<double> values(count);
  for (double& value : values) {
    value = dice.chance(0.3) ? dice.one_of<double>({NAN, INFINITY, -INFINITY, 0.0, -0.0})
                             : static_cast<double>(dice.between(-count, count));
  }
  return values;
}

Indices expected_order(const std::vector<double>& values, bool descending, std::int64_t count) {
  const auto less = [](double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  Indices order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::int64_t i, std::int64_t j) {
    return descending ? less(values[j], values[i]) : less(values[i], values[j]);
  });
  order.resize(count);
  return order;
}

void expect_top(std::int64_t size, std::int64_t k, Dice& dice, Device device = Device::cpu()) {
  const std::vector<double> values = awkward(size, dice);
  const Tensor x =
      tensor(values, {.dtype = dice.one_of({DType::Float32, DType::Float64}), .device = device});
  const bool largest = dice.chance(0.5);
  EXPECT_EQ(topk(x, k, 0, {.largest = largest}).indices.to_vector<std::int64_t>(),
            expected_order(values, largest, k))
      << k << " of " << size << (largest ? ", largest" : "");
}

TEST(Sorting, TheNetworkIsRightAtEverySmallSize) {
  const Interpreting interpreting;
  Dice dice(1);
  for (std::int64_t size = 1; size <= 40; ++size) {
    expect_top(size, size, dice);
    expect_top(size, dice.between(1, size), dice);
  }
}

TEST(Sorting, CompilesAtRealSizes) {
  Dice dice(2);
  expect_top(50'257, 50, dice);
  expect_top(3000, 3000, dice);
  if (cuda_device_count() > 0) expect_top(100, 3, dice, Device::cuda());
}

#if WEFT_WITH_CPU
TEST(Sorting, RanksEveryTypeAlongEitherDimension) {
  using enum DType;
  Dice dice(4);
  for (int round = 0; round < 60; ++round) {
    const auto size = dice.one_of<std::int64_t>({1, 2, 31, 200, 1500, 20'000});
    const DType dtype =
        dice.one_of({Bool, UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64});
    Tensor x = tensor(awkward(size, dice), {.dtype = Float64});
    if (!is_floating_point(dtype)) x = nan_to_num(x).clamp(-100, 100).to(Int64);
    x = x.to(dtype);
    const std::vector<double> values = x.to_vector<double>();
    const std::int64_t dim = dice.between(0, 1);
    const Tensor lines =
        dice.chance(0.5) ? x.unsqueeze(1 - dim) : stack({flip(x, {0}), x}, 1 - dim);
    const auto last = [&](const Tensor& indices) {
      return indices.select(1 - dim, -1).to_vector<std::int64_t>();
    };
    SCOPED_TRACE(to_string(dtype) + " " + to_string(lines.shape()));

    const bool largest = dice.chance(0.5);
    for (const std::int64_t k :
         {size, dice.between(1, size), dice.between(1, std::min<std::int64_t>(size, 40))}) {
      EXPECT_EQ(last(topk(lines, k, dim, {.largest = largest}).indices),
                expected_order(values, largest, k));
      EXPECT_EQ(last(kthvalue(lines, k, dim, {.keepdim = true}).indices),
                Indices{expected_order(values, false, k).back()});
    }
    Indices best{0};
    for (std::int64_t i = 1; i < size; ++i) {
      const double held = values[best.back()];
      const bool wins = std::isnan(values[i]) || (largest ? values[i] >= held : values[i] <= held);
      best.push_back(wins ? i : best.back());
    }
    EXPECT_EQ(last((largest ? cummax(lines, dim) : cummin(lines, dim)).indices), best);
  }
}

TEST(Sorting, TellsApartWideKeysThatDifferInTheirLastBits) {
  Dice dice(5);
  std::vector<double> values(20'000);
  for (double& value : values) {
    value = dice.one_of({-1e300, 1.0, 1e300}) *
            (1 + static_cast<double>(dice.between(0, 5000)) * 0x1p-52);
  }
  EXPECT_EQ(argsort(tensor(values, {.dtype = DType::Float64})).to_vector<std::int64_t>(),
            expected_order(values, false, std::ssize(values)));
}

TEST(Sorting, IsOneCallOnTheCpuAtEveryLength) {
  const auto top = jit([](const Tensor& x) { return topk(x, 4); });
  for (const std::int64_t length : {5, 9, 100, 5000}) top(randn({3, length}));
  EXPECT_EQ(top.stats().kernels, 2) << top.explain();
  EXPECT_EQ(top.stats().programs, 2);
}
#endif

TEST(Sorting, KeepsTheExtremesOfInt64ApartFromItsPadding) {
  using Limits = std::numeric_limits<std::int64_t>;
  const Tensor x =
      tensor(Indices{Limits::max(), Limits::min(), Limits::max() - 1, 0, Limits::max()});
  EXPECT_EQ(argsort(x).to_vector<std::int64_t>(), (Indices{1, 3, 2, 0, 4}));
  EXPECT_EQ(argsort(x, 0, {.descending = true}).to_vector<std::int64_t>(),
            (Indices{0, 4, 2, 3, 1}));
}

TEST(Sorting, TakesAtMostOneKernelForEachStepOfTheNetwork) {
  const auto top = jit([](const Tensor& x) { return topk(x, 4); });
  if (cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
  top(randn({3, 256}, {.device = Device::cuda()}));
  // 3 steps sort runs of 4, and 6 merges of 3 steps leave one; then the entries and the results.
  EXPECT_LE(top.stats().kernels, 3 + 6 * 3 + 3) << top.explain();
  EXPECT_EQ(top.stats().breaks, 0);
}

TEST(Sorting, SearchesAsTheStandardLibraryDoes) {
  const Interpreting interpreting;
  Dice dice(3);
  for (std::int64_t size = 0; size <= 20; ++size) {
    Indices sequence(size);
    for (std::int64_t& value : sequence) value = dice.between(1, 9);
    std::ranges::sort(sequence);
    Indices before;
    Indices after;
    for (std::int64_t value = 0; value <= 10; ++value) {
      before.push_back(std::ranges::lower_bound(sequence, value) - sequence.begin());
      after.push_back(std::ranges::upper_bound(sequence, value) - sequence.begin());
    }
    EXPECT_EQ(searchsorted(tensor(sequence), arange(11)).to_vector<std::int64_t>(), before);
    EXPECT_EQ(searchsorted(tensor(sequence), arange(11), {.right = true}).to_vector<std::int64_t>(),
              after);
  }
}

}  // namespace
}  // namespace weft::test
