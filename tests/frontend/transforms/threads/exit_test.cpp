// Ops in the destructors of statics, which run after those of the libraries that Weft uses.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <cstdint>
#include <cstdlib>
#include <iostream>

namespace weft {
namespace {

// Each test runs in a fresh process, where nothing has been compiled yet.
class ExitDeathTest : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

void report(double value) { std::cerr << "got " << value << ';'; }

float convolve(std::int64_t side) {
  const auto f = jit([](const Tensor& x) { return conv2d(x, ones({4, 4, 2, 2})).amax(); });
  return f(ones({1, 4, side, side})).item<float>();
}

void convolve_before_and_after_exit() {
  std::atexit([] { report(convolve(6)); });
  convolve(5);
  std::exit(0);
}

TEST_F(ExitDeathTest, NewProgramsStillRun) {
  EXPECT_EXIT(convolve_before_and_after_exit(), testing::ExitedWithCode(0), "got 16;");
}

void call_one_function_before_and_after_exit() {
  static const auto f = jit([](const Tensor& x) { return conv2d(x, x).sum(); });
  static const Tensor x = ones({1, 4, 3, 3});
  std::atexit([] { report(f(x).item<float>()); });
  f(x);
  f.freeze();
  std::exit(0);
}

TEST_F(ExitDeathTest, CompiledProgramsStillRun) {
  EXPECT_EXIT(call_one_function_before_and_after_exit(), testing::ExitedWithCode(0), "got 36;");
}

void exit_in_a_jitted_body() {
  static const Tensor x = ones({});
  std::atexit([] { report(x.item<float>()); });
  jit([] {
    x.add_(1);
    std::exit(0);
  })();
}

TEST_F(ExitDeathTest, ExitInAJittedBodyLosesNothing) {
  EXPECT_EXIT(exit_in_a_jitted_body(), testing::ExitedWithCode(0), "got 2;");
}

void exit_in_a_transformed_body() {
  vmap([](const Tensor&) -> Tensor { std::exit(0); })(ones({2}));
}

TEST_F(ExitDeathTest, ExitInATransformedBodyIsClean) {
  EXPECT_EXIT(exit_in_a_transformed_body(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft
