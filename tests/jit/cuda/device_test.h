// What the CUDA tests share. Each runs on the simulated device or on a GPU, as main() chose.
#pragma once

#include <gtest/gtest.h>
#include <weft/device.h>

#include <span>
#include <string_view>

#include "tests/sim/sim.h"

#define WEFT_SIMULATED_ONLY() \
  if (!weft::sim::simulated()) GTEST_SKIP() << "needs the simulated device"
#define WEFT_GPU_ONLY() \
  if (weft::sim::simulated()) GTEST_SKIP() << "needs a real GPU"

namespace weft::test {

inline Device gpu() { return Device::cuda(); }

// For death tests, each of which then runs in a process in which nothing has used CUDA yet.
class InAFreshProcess : public testing::Test {
 protected:
  void SetUp() override {
    WEFT_SIMULATED_ONLY();
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
};

// Whether the simulated device has found violations since it was last asked, the first with `text`
// in its message.
testing::AssertionResult violated(std::string_view text);

// The L2 norm of the difference, over that of `expected`. Infinite if there is a NaN.
double relative_error(std::span<const double> actual, std::span<const double> expected);

}  // namespace weft::test
