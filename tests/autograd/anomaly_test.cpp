// Outside namespace weft, since anomaly mode looks for the first frame that is.
#include "tests/frontend/modes.h"

namespace {

using weft::Tensor;

std::string place(int line) {
  return WEFT_HAS_STACKTRACE ? "anomaly_test.cpp:" + std::to_string(line) : "an unknown line";
}

TEST(AnomalyMode, NamesTheOpAndLineOfTheFirstNan) {
  const weft::autograd::DetectAnomalyGuard guard;
  const int line = __LINE__ + 1;
  const auto f = weft::jit([](const Tensor& x) { return log(x - 2) * 2; });
  EXPECT_ERROR(f(weft::ones({2})), "anomaly: log gave a NaN");
  EXPECT_ERROR(f(weft::ones({2})), place(line));
  EXPECT_VALUES(f(weft::full({1}, 3.0)), 0);
  EXPECT_TRUE(std::isnan(f(weft::full({1}, NAN)).item<float>()));
}

TEST(AnomalyMode, NamesTheForwardLineOfANanGradient) {
  const weft::autograd::DetectAnomalyGuard guard;
  const Tensor x = weft::zeros({1}).requires_grad_();
  const int line = __LINE__ + 1;
  const Tensor root = sqrt(x);
  const Tensor y = (root * 0).sum();
  EXPECT_ERROR(y.backward({.retain_graph = true}), "the backward pass of sqrt gave a NaN");
  EXPECT_ERROR(y.backward(), place(line));
}

}  // namespace
