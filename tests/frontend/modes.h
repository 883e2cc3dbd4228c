// Running one test eagerly and jitted, on each device.
#pragma once

#include <gtest/gtest.h>
#include <weft/weft.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/errors.h"

namespace weft::test {

inline testing::AssertionResult holds(const Tensor& tensor, const std::vector<double>& expected) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-6 * (1 + std::abs(b)); };
  if (tensor.defined() && std::ranges::equal(tensor.to_vector<double>(), expected, close)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it is " << to_string(tensor);
}

struct Mode {
  const char* name;
  bool jitted;
  bool on_gpu;
};

inline void PrintTo(const Mode& mode, std::ostream* out) { *out << mode.name; }

inline constexpr Mode kJitOnCpu{"jit_cpu", true, false};
inline constexpr Mode kJitOnCuda{"jit_cuda", true, true};
inline constexpr Mode kEagerOnCpu{"eager_cpu", false, false};
inline constexpr Mode kEagerOnCuda{"eager_cuda", false, true};

// In an eager mode the JIT is switched off, so a jitted function is its plain body.
class ModeTest : public testing::TestWithParam<Mode> {
 protected:
  void SetUp() override {
    if (GetParam().on_gpu && cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
    set_jit_enabled(GetParam().jitted);
    manual_seed(0);
  }
  void TearDown() override { set_jit_enabled(true); }

  static Device device() { return GetParam().on_gpu ? Device::cuda() : Device::cpu(); }
  static TensorOptions here() { return {.device = device()}; }
  static Tensor floats(const std::vector<float>& values) { return tensor(values, here()); }
  static Tensor leaf(const std::vector<float>& values) { return floats(values).requires_grad_(); }
  // What a count of programs or breaks should be: `count` when jitted, and otherwise 0.
  static std::int64_t if_jitted(std::int64_t count) { return GetParam().jitted ? count : 0; }
};

}  // namespace weft::test

#define EXPECT_VALUES(tensor, ...) EXPECT_TRUE(::weft::test::holds(tensor, {__VA_ARGS__}))

#define WEFT_IN_EVERY_MODE(suite)                                                                 \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                               \
                           testing::Values(::weft::test::kEagerOnCpu, ::weft::test::kJitOnCpu,    \
                                           ::weft::test::kEagerOnCuda, ::weft::test::kJitOnCuda), \
                           testing::PrintToStringParamName())

#define WEFT_JITTED_ON_EACH_DEVICE(suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                            \
                           testing::Values(::weft::test::kJitOnCpu, ::weft::test::kJitOnCuda), \
                           testing::PrintToStringParamName())
