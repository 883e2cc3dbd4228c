// Sorts, scans and scatters that are long enough to be calls, beside the CPU's.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <string>

#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

using OfTensor = std::function<Tensor(const Tensor&)>;

// Whole numbers from -`most` to `most`, so that there are ties, and sums are exact in any order.
Tensor drawn(const Shape& shape, DType dtype, std::int64_t most = 100) {
  manual_seed(1);
  return randint(-most, most + 1, shape).to(dtype);
}

void expect_as_on_the_cpu(const Tensor& x, const std::string& call, const OfTensor& function) {
  SCOPED_TRACE(call + " of " + to_string(x.shape()));
  const auto compiled = jit(function);
  EXPECT_TRUE(compiled(x.to(gpu())).to_vector<double>() == function(x).to_vector<double>());
  EXPECT_THAT(compiled.explain(), testing::HasSubstr(call));
}

Tensor with_special_values(const Tensor& x) {
  return where(x == 7, NAN, where(x == 8, -0.0, where(x == 9, -INFINITY, x / 7)));
}

TEST(Ranking, ShortLinesShareABlock) {
  expect_as_on_the_cpu(with_special_values(drawn({3, 37, 15}, DType::Float32, 10)), "sorted chunks",
                       [](const Tensor& x) { return x.sort(1).indices; });
  expect_as_on_the_cpu(drawn({2, 1}, DType::Float32), "sorted chunks",
                       [](const Tensor& x) { return x.sort(1).indices; });
}

TEST(Ranking, TheBestOfEachChunkMeetAgain) {
  expect_as_on_the_cpu(with_special_values(drawn({2, 4'100}, DType::Float32)), "sorted chunks",
                       [](const Tensor& x) { return x.topk(50).indices; });
}

TEST(Ranking, ARadixSortIsStableInEveryWidth) {
  expect_as_on_the_cpu(with_special_values(drawn({4'200}, DType::BFloat16)), "radix sort",
                       [](const Tensor& x) { return x.topk(4'000).indices; });
  expect_as_on_the_cpu(with_special_values(drawn({2'100}, DType::Float64)), "radix sort",
                       [](const Tensor& x) { return x.sort().indices; });
  expect_as_on_the_cpu(drawn({2'100, 2}, DType::Int8), "radix sort",
                       [](const Tensor& x) { return x.median(0).indices; });
}

TEST(RunningTotals, CrossTilesAndRanges) {
  expect_as_on_the_cpu(drawn({2, 4'500}, DType::Float32), "block scan",
                       [](const Tensor& x) { return x.cumsum(1); });
  expect_as_on_the_cpu(drawn({600, 35}, DType::Int64), "block scan",
                       [](const Tensor& x) { return x.cumsum(0); });
}

TEST(RunningTotals, AProductStaysZeroBeforeAStretchThatWouldOverflow) {
  const Tensor signs = drawn({700}, DType::Float64).sign() + 0.5;
  const Tensor factors = cat({signs.sign() * 2, zeros({1}).to(signs.dtype()), signs.abs() * 1e200});
  expect_as_on_the_cpu(factors, "block scan", [](const Tensor& x) { return x.cumprod(0); });
}

TEST(SortedScatters, SumEachDestinationAndKeepTheLastUpdate) {
  const auto index_of = [](const Tensor& x) { return x.abs().to(DType::Int64); };
  expect_as_on_the_cpu(drawn({2'500}, DType::Float32), "radix sort", [&](const Tensor& x) {
    return x.narrow(0, 0, 120).scatter_add(0, index_of(x), x.flip({0}));
  });
  expect_as_on_the_cpu(drawn({600, 6}, DType::Float32), "block scan", [&](const Tensor& x) {
    return x.narrow(0, 0, 300).index_add(0, index_of(x.select(1, 0)), x);
  });
  expect_as_on_the_cpu(drawn({2, 600}, DType::Float32), "sorted chunks",
                       [&](const Tensor& x) { return x.scatter(1, index_of(x), x.flip({1})); });
}

std::int64_t launches_of(const Shape& shape, DType dtype, const OfTensor& function) {
  const sim::DryRun dry_run;
  const Tensor x = ones(shape, {.dtype = dtype, .device = gpu()});
  synchronize(gpu());
  const sim::Counters before = sim::counters();
  function(x);
  synchronize(gpu());
  return (sim::counters() - before).kernels;
}

TEST(Ranking, TakesFewLaunches) {
  WEFT_SIMULATED_ONLY();
  const auto sorted = [](const Tensor& x) { return x.sort().values; };
  EXPECT_EQ(launches_of({4'000'000}, DType::Float32, sorted), 9);
  EXPECT_EQ(launches_of({4'000'000}, DType::Int64, sorted), 17);
  EXPECT_EQ(
      launches_of({8, 50'257}, DType::Float32, [](const Tensor& x) { return x.topk(50).values; }),
      3);
}

// The zeros are made by one early launch, which must not take their readers along.
TEST(Kernels, WhatReadsAScatterIntoZerosWaitsForIt) {
  const auto spread = jit([](const Tensor& index, const std::vector<Tensor>& updates) {
    std::vector<Tensor> results;
    for (const Tensor& update : updates) {
      const Tensor blank = zeros({3 + std::ssize(results)}, {.device = update.device()});
      results.push_back(blank.scatter_add(0, index, update) * 2);
    }
    return results;
  });
  std::vector<Tensor> updates;
  for (int i = 0; i < 8; ++i) updates.push_back(full({2}, i + 1.0).to(gpu()));
  const std::vector found = spread(tensor({1, 1}).to(gpu()), updates);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(found[i].cpu()[1].item<float>(), 4 * (i + 1));
}

TEST(Kernels, IntegerExtremesKeepANegation) {
  const auto extremes =
      jit([](const Tensor& x) { return stack({(-x).amin(1), (-x).amax(1), x.abs().amax(1)}); });
  for (const DType dtype : {DType::Int16, DType::Int32, DType::Int64}) {
    const Tensor x = tensor({{1, 5, -2}, {-3, -7, 2}}).to(dtype).to(gpu());
    EXPECT_EQ(extremes(x).cpu().to_vector<int>(), (std::vector{-5, -2, 2, 7, 5, 7})) << dtype;
  }
}

}  // namespace
}  // namespace weft::test
