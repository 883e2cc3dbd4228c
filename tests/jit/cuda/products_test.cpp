// What the compiler does around a GPU's products: tails, folded scales and padding.
#include <gmock/gmock.h>

#include <limits>
#include <string>

#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class ConvolutionTail : public testing::TestWithParam<DType> {
 protected:
  // Every sum of these is a small integer, which each type holds exactly.
  static Tensor small(const Shape& shape) { return randint(-1, 2, shape).to(GetParam()); }

  // Gives explain() of the jitted function.
  template <typename... Tensors>
  static std::string expect_like_the_cpu(const auto& function, const Tensors&... inputs) {
    const auto jitted = jit(function);
    const Tensor expected = function(inputs.to(DType::Float32)...);
    for (int call = 0; call < 2; ++call) {  // The second is a replay.
      const Tensor found = jitted(inputs.to(gpu())...).cpu().to(DType::Float32);
      EXPECT_TRUE(allclose(found, expected, {.rtol = 0, .atol = 0, .equal_nan = true}))
          << jitted.explain();
    }
    return jitted.explain();
  }

  void SetUp() override { manual_seed(0); }
};

TEST_P(ConvolutionTail, ABiasAResidualAndAReluKeepANan) {
  const auto block = [](const Tensor& x, const Tensor& w, const Tensor& b, const Tensor& z) {
    return relu(conv2d(x, w, b, {.padding = w.size(2) / 2}) + z);
  };
  for (const std::int64_t window : {1, 3}) {
    const Tensor x = small({2, 8, 6, 6});
    x[0][0][0][0].fill_(std::numeric_limits<double>::quiet_NaN());
    const std::string report = expect_like_the_cpu(block, x, small({16, 8, window, window}),
                                                   small({16}), small({2, 16, 6, 6}));
    EXPECT_THAT(report, HasSubstr("with bias and residual and relu"));
  }
}

TEST_P(ConvolutionTail, EndsAtAValueThatIsReadAgain) {
  const auto block = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    const Tensor y = conv2d(x, w, b);
    return relu(y) - y;
  };
  EXPECT_THAT(expect_like_the_cpu(block, small({2, 8, 6, 6}), small({8, 8, 3, 3}), small({8})),
              HasSubstr("with bias,"));
}

TEST_P(ConvolutionTail, OneOfTwoTakesTheirSum) {
  const auto block = [](const Tensor& x, const Tensor& v, const Tensor& w, const Tensor& b) {
    return conv2d(x, v, b) + conv2d(x, w, -b);
  };
  const std::string report = expect_like_the_cpu(block, small({2, 8, 6, 6}), small({8, 8, 3, 3}),
                                                 small({8, 8, 3, 3}), small({8}));
  EXPECT_THAT(report, HasSubstr("with bias,"));
  EXPECT_THAT(report, HasSubstr("with bias and residual,"));
}

// The width equals the channels, so only the vector's dimension tells the two apart.
TEST_P(ConvolutionTail, AVectorAlongTheWidthIsNoBias) {
  const auto block = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return conv2d(x, w) + b;
  };
  EXPECT_THAT(expect_like_the_cpu(block, small({1, 8, 8, 8}), small({8, 8, 1, 1}), small({8})),
              Not(HasSubstr("with bias")));
}

TEST_P(ConvolutionTail, ABatchNormInInferenceIsFoldedIntoTheWeights) {
  const auto block = [](const Tensor& x, const Tensor& w, const Tensor& mean, const Tensor& gain) {
    return relu(batch_norm(conv2d(x, w), mean, full_like(mean, 0.25), gain, mean, {.eps = 0}));
  };
  const std::string report =
      expect_like_the_cpu(block, small({2, 8, 6, 6}), small({8, 8, 3, 3}), small({8}), small({8}));
  // Scaled weights could leave float16's range.
  EXPECT_EQ(report.find("with bias and relu") != std::string::npos, GetParam() != DType::Float16)
      << report;
}

INSTANTIATE_TEST_SUITE_P(Cuda, ConvolutionTail,
                         testing::Values(DType::Float16, DType::BFloat16, DType::Float32),
                         testing::PrintToStringParamName());

TEST(MatmulTail, LeavesAProductOfWidenedHalvesOnTheTensorCores) {
  const auto layer = jit([](const Tensor& x, const Tensor& b) {
    return matmul(x.to(DType::Float32), x.to(DType::Float32)) + b;
  });
  const Tensor y = layer(ones({8, 8}, {.dtype = DType::BFloat16}).to(gpu()), ones({8}).to(gpu()));
  EXPECT_TRUE(equal(y.cpu(), full({8, 8}, 9.0)));
  EXPECT_THAT(layer.explain(), HasSubstr("bfloat16 to float32"));
}

TEST(MatmulTail, AddsVectors) {
  const auto layer = jit([](const Tensor& x, const Tensor& w) {
    return linear(x, w, x) + (matmul(x, w) + matmul(-x, w * 2));
  });
  const Tensor y = layer(ones({8}).to(gpu()), ones({8, 8}).to(gpu()));
  EXPECT_TRUE(equal(y.cpu(), ones({8})));
}

// One-hot rows and columns make each result a copy of an element.
TEST(AlignedProducts, AnOddSideIsPaddedOnceForAProductAndItsGradients) {
  constexpr std::int64_t kRows = 1024;
  constexpr std::int64_t kOdd = 1021;
  manual_seed(0);
  const auto step = jit([](const Tensor& x, const Tensor& w, const Tensor& upstream) {
    const std::vector leaves{x.detach().requires_grad_(), w.detach().requires_grad_()};
    const Tensor y = linear(leaves[0], leaves[1]);
    std::vector results = autograd::grad({y}, leaves, {.grad_outputs = {upstream}});
    results.push_back(y.detach());
    return results;
  });
  const Tensor w = randn({kOdd, kRows}).to(DType::BFloat16);
  const Tensor x = eye(kRows).to(DType::BFloat16);
  const Tensor upstream = x.narrow(1, 0, kOdd).contiguous();
  const std::vector found = step(x.to(gpu()), w.to(gpu()), upstream.to(gpu()));
  EXPECT_TRUE(equal(found[0].cpu(), cat({w, zeros_like(w.narrow(0, 0, kRows - kOdd))})));
  EXPECT_TRUE(equal(found[1].cpu(), upstream.t()));
  EXPECT_TRUE(equal(found[2].cpu(), w.t()));
  EXPECT_THAT(step.explain(), Not(HasSubstr("=1021")));
  // Three products, two padded operands and two sliced results.
  EXPECT_EQ(step.stats().kernels, 7) << step.explain();
}

TEST(AlignedProducts, ASmallOneIsLeftAlone) {
  const auto square = jit([](const Tensor& x) { return matmul(x, x); });
  square(ones({31, 31}, {.dtype = DType::BFloat16}).to(gpu()));
  EXPECT_EQ(square.stats().kernels, 1);
}

}  // namespace
}  // namespace weft::test
