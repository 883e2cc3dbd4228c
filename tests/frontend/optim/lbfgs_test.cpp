// L-BFGS. `./dev parity training` holds its steps to PyTorch's.
#include "tests/frontend/modes.h"

namespace weft {
namespace {

class QuasiNewton : public test::ModeTest {
 protected:
  static Tensor start() {
    return tensor({-1.2, 1.0}, {.dtype = DType::Float64, .device = device()}).requires_grad_();
  }
  static auto rosenbrock(const Tensor& x) {
    return jit([x] {
      Tensor loss = square(1 - x[0]) + square(x[1] - square(x[0])) * 100;
      loss.backward();
      return loss;
    });
  }
};

TEST_P(QuasiNewton, TakesAHugeLimitOnItsIterations) {
  const Tensor x = start();
  optim::LBFGS optimizer(
      {x}, {.max_iter = std::int64_t{1} << 61, .line_search = optim::LineSearch::StrongWolfe});
  optimizer.step(rosenbrock(x));
  EXPECT_NEAR(x[0].item<double>(), 1, 1e-2);
}

TEST_P(QuasiNewton, FindsTheValleysEndAndResumesFromItsState) {
  const optim::LBFGSOptions options{
      .max_iter = 10, .history_size = 4, .line_search = optim::LineSearch::StrongWolfe};
  const Tensor x = start();
  optim::LBFGS optimizer({x}, options);
  const auto closure = rosenbrock(x);
  EXPECT_VALUES(optimizer.step(closure), 24.2);

  const Tensor y = x.detach().clone().requires_grad_();
  optim::LBFGS resumed({y}, options);
  resumed.load_state_dict(optimizer.state_dict());
  optimizer.step(closure);
  resumed.step(rosenbrock(y));
  EXPECT_TRUE(equal(x, y));
  for (int i = 0; i < 6; ++i) optimizer.step(closure);
  EXPECT_TRUE(allclose(x, ones_like(x), {.atol = 1e-4})) << x;
  EXPECT_EQ(closure.stats().programs, if_jitted(1));
}

WEFT_JITTED_ON_EACH_DEVICE(QuasiNewton);

TEST(LBFGS, NamesWhatIsWrong) {
  const Tensor x = ones({2}).requires_grad_();
  optim::LBFGS optimizer({x});
  EXPECT_ERROR(optimizer.step([&] { return x.sum(); }), "the closure must call backward()");
  EXPECT_ERROR(optimizer.load_state_dict({{"steps", ones({1, 3})}, {"changes", ones({1, 3})}}),
               "LBFGS");
}

}  // namespace
}  // namespace weft
