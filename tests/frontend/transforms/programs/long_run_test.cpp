#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cstddef>
#include <functional>

#include "tests/support/heap.h"

namespace weft {
namespace {

// A leak of one small allocation in each step would be five times this.
constexpr std::size_t kHeapNoise = 64 << 10;

using test::heap_bytes;

class LongRun : public testing::Test {
 protected:
  Tensor loss() const {
    const Tensor hidden = dropout(relu(norm_(first_(randn({4, 3})))), 0.25);
    return cross_entropy(second_(hidden), randint(0, 2, {4}));
  }

  void train(const std::function<Tensor()>& forward) {
    sgd_.zero_grad();
    forward().backward();
    sgd_.step();
  }

  static void expect_flat_memory(const std::function<void()>& step) {
    for (int i = 0; i < 10; ++i) step();
    const MemoryStats before = memory_stats(Device::cpu());
    const std::size_t heap_before = heap_bytes();
    for (int i = 0; i < 10'000; ++i) step();
    EXPECT_EQ(memory_stats(Device::cpu()).allocated_bytes, before.allocated_bytes);
    EXPECT_EQ(memory_stats(Device::cpu()).reserved_bytes, before.reserved_bytes);
    EXPECT_LE(heap_bytes(), heap_before + kHeapNoise);
  }

 private:
  nn::Linear first_{3, 8};
  nn::BatchNorm1d norm_{8};
  nn::Linear second_{8, 2};
  optim::SGD sgd_{{first_.weight, norm_.weight, second_.weight}, {.lr = 0.01, .momentum = 0.9}};
};

TEST_F(LongRun, OfEagerStepsTakesNoMoreMemory) {
  expect_flat_memory([&] { train([&] { return loss(); }); });
}

TEST_F(LongRun, OfJittedForwardPassesTakesNoMoreMemory) {
  const auto forward = jit([&] { return loss(); });
  expect_flat_memory([&] { train(forward); });
}

TEST_F(LongRun, OfJittedStepsTakesNoMoreMemory) {
  expect_flat_memory(jit([&] { train([&] { return loss(); }); }));
}

}  // namespace
}  // namespace weft
