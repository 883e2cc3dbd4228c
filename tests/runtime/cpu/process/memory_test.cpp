// What a process keeps outside its tensors, and what tuning takes.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/heap.h"

namespace weft {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

using test::heap_bytes;

std::size_t reserved_bytes() { return memory_stats(Device::cpu()).reserved_bytes; }

void expect_bounded_reported_and_freed(std::int64_t sizes,
                                       const std::function<void(std::int64_t)>& op) {
  for (std::int64_t size = sizes - 12; size <= sizes; ++size) op(size);  // Compiles the kernels.
  empty_cache(Device::cpu());
  const std::size_t heap = heap_bytes();
  const std::size_t reserved = reserved_bytes();
  for (std::int64_t size = 1; size <= sizes; ++size) op(size);
  const std::size_t reported = reserved_bytes() - reserved;
  EXPECT_LE(reported, 64 * kMebibyte);
  EXPECT_LE(heap_bytes(), heap + reported * 5 / 4 + kMebibyte);
  empty_cache(Device::cpu());
  EXPECT_EQ(reserved_bytes(), reserved);
  EXPECT_LE(heap_bytes(), heap + 2 * kMebibyte);
}

TEST(ChangingSizes, OfEagerLinearLayersTakeLittleMemory) {
  std::vector<Tensor> weights;
  for (const std::int64_t outputs : {1, 10, 32, 64, 96, 128})
    weights.push_back(ones({outputs, 64}));
  expect_bounded_reported_and_freed(1000, [&](std::int64_t rows) {
    for (const Tensor& weight : weights) linear(ones({rows, 64}), weight);
  });
}

TEST(ChangingSizes, OfWhatOnlyOneDnnTakesDoToo) {
  expect_bounded_reported_and_freed(200, [](std::int64_t length) {
    EXPECT_EQ(matmul(ones({2, length, 64}), ones({2, 64, 64})).amin().item<float>(), 64);
    conv1d(ones({1, 32, length + 2}), ones({32, 1, 3}), {}, {.groups = 32});
  });
}

TEST(EmptyCache, LeavesAJittedFunctionItsProgram) {
  const Tensor a = ones({2, 48, 48}).requires_grad_();
  const auto gradient = jit([&] { return autograd::grad({matmul(a, a).sum()}, {a})[0]; });
  gradient();
  empty_cache(Device::cpu());
  EXPECT_EQ(gradient().amin().item<float>(), 96);
  EXPECT_EQ(gradient.stats().programs, 1);
}

// The peak is the process's, so each product has a new one.
void expect_tuning_within_twice_the_operands(std::int64_t m, std::int64_t k, std::int64_t n) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto tune = [&] {
    set_tuning_enabled(true);
    const Tensor a = ones({m, k});
    const Tensor b = ones({k, n});
    const MemoryStats before = memory_stats(Device::cpu());
    const auto product = jit([](const Tensor& x, const Tensor& y) { return matmul(x, y); });
    for (int call = 0; call < 3; ++call) product(a, b);
    const std::size_t taken =
        memory_stats(Device::cpu()).peak_allocated_bytes - before.allocated_bytes;
    std::cerr << taken << " bytes were taken";
    std::_Exit(taken <= 2 * sizeof(float) * static_cast<std::size_t>(m * k + k * n + m * n) ? 0
                                                                                            : 1);
  };
  EXPECT_EXIT(tune(), testing::ExitedWithCode(0), "") << m << " x " << k << " x " << n;
}

TEST(TuningDeathTest, TakesAtMostTwiceTheOperands) {
  expect_tuning_within_twice_the_operands(1, 3'000'000, 1);
  expect_tuning_within_twice_the_operands(2, 100'000, 17);
  expect_tuning_within_twice_the_operands(1, 20'000, 65);
  expect_tuning_within_twice_the_operands(1, 1024, 1024);
  expect_tuning_within_twice_the_operands(1, 1, 1'000'000);
  expect_tuning_within_twice_the_operands(1'000'000, 1, 1);
  expect_tuning_within_twice_the_operands(1000, 1, 1000);
}

}  // namespace
}  // namespace weft
