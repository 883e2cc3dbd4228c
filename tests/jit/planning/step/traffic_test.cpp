// How often layers go over their tensors, and that the ways of saving a pass change no result.
#include <gmock/gmock.h>

#include <algorithm>

#include "frontend/tensor/jit_state.h"
#include "jit/plan/backend.h"
#include "tests/frontend/modes.h"

namespace weft::test {
namespace {

class Traffic : public ModeTest {
 protected:
  // So that eager and jitted calls use the same algorithms.
  Traffic() { set_tuning_enabled(false); }

  static Tensor draw(const Shape& shape) { return randn(shape).to(device()); }

  template <typename Module>
  static Module placed(Module module) {
    module.to(device());
    return module;
  }

  // What the generated kernels move, in whole tensors like `unit`.
  template <typename F>
  static std::size_t passes(const Jitted<F>& function, const Tensor& unit) {
    std::size_t bytes = 0;
    for (const ir::LaunchReport& launch : detail::last_report(function).launches) {
      if (launch.kind != "convolution") bytes += launch.bytes_read + launch.bytes_written;
    }
    return bytes / (unit.numel() * element_size(unit.dtype()));
  }
};
WEFT_JITTED_ON_EACH_DEVICE(Traffic);

TEST_P(Traffic, BatchNormTakesEightPassesOrWithAResidualTwelve) {
  const auto conv = [] { return placed(nn::Conv2d(16, 16, 1, {.bias = false})); };
  const nn::Conv2d before = conv();
  const nn::Conv2d beside = conv();
  const nn::Conv2d after = conv();
  const auto norm = placed(nn::BatchNorm2d(16));
  const Tensor x = before(draw({4, 16, 32, 32})).detach();
  for (const bool residual : {false, true}) {
    const auto step = jit([&] {
      const Tensor y = norm(before(x));
      after(relu(residual ? y + beside(x) : y)).backward(x);
    });
    step();
    EXPECT_LE(passes(step, x), residual ? 12 : 8) << step.explain();
  }
}

TEST_P(Traffic, ALinearLayerIsOneLaunch) {
  const Tensor weight = draw({32, 24});
  const auto layer = jit([&](const Tensor& x, const Tensor& bias) {
    return linear(linear(x, weight, bias), weight.t());
  });
  // Past the capture, with a bias that keeps moving.
  for (int call = 0; call < 4; ++call) {
    const Tensor x = randn({2, 5, 24});
    const Tensor bias = randn({32});
    const Tensor wanted = matmul(matmul(x, weight.cpu().t()) + bias, weight.cpu());
    EXPECT_TRUE(allclose(layer(x.to(device()), bias.to(device())).cpu(), wanted, {.atol = 1e-3}));
  }
  EXPECT_EQ(layer.stats().kernels, 2) << layer.explain();
}

#if WEFT_WITH_CPU
using CpuTraffic = Traffic;
INSTANTIATE_TEST_SUITE_P(, CpuTraffic, testing::Values(kJitOnCpu),
                         testing::PrintToStringParamName());

TEST_P(CpuTraffic, InferenceFoldsBatchNormIntoItsConvolution) {
  const NoGradGuard no_grad;
  nn::Conv2d wide(64, 64, 3, {.padding = 1});
  nn::Conv2d narrow(64, 64, 1);
  nn::BatchNorm2d norm(64);
  norm(randn({2, 64, 3, 3}) * 3 + 1);
  norm.eval();
  // The residual is also the convolution's input, so the result may not take its place.
  const auto blocks = [&](const Tensor& x) {
    const Tensor y = relu(norm(narrow(x)));
    return relu(norm(narrow(relu(norm(wide(y)) + y))) + x);
  };
  const Tensor x = narrow(randn({2, 64, 30, 30}));
  const auto jitted = jit(blocks);
  EXPECT_TRUE(equal(jitted(x), blocks(x)));
  EXPECT_EQ(passes(jitted, x), 0) << jitted.explain();
  EXPECT_THAT(jitted.explain(), testing::HasSubstr("Winograd 4x4 by tiles with an epilogue"));
}

TEST_P(CpuTraffic, AResultThatIsStreamedIsRight) {
  constexpr std::int64_t kColumns = 1024;
  const std::int64_t rows = compiler::cpu_backend().target().cache_bytes / (8 * kColumns) + 3;
  const auto results = [](const Tensor& column, const Tensor& row) {
    const Tensor product = column * row;
    return std::vector{product, product.to(DType::BFloat16), product > 0};
  };
  const Tensor column = randn({rows, 1});
  const Tensor row = randn({kColumns});
  EXPECT_TRUE(std::ranges::equal(jit(results)(column, row), results(column, row),
                                 [](const Tensor& a, const Tensor& b) { return equal(a, b); }));
}
#endif

}  // namespace
}  // namespace weft::test
