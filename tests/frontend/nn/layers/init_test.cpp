#include <cmath>
#include <numbers>

#include "tests/frontend/nn/expect.h"

namespace weft::nn::init {
namespace {

void expect_spread(const Tensor& values, double deviation, bool is_uniform) {
  EXPECT_NEAR(values.square().mean().sqrt().item<double>() / deviation, 1, 0.03);
  EXPECT_EQ(values.abs().amax().item<double>() <= std::numbers::sqrt3 * deviation, is_uniform);
}

TEST(Init, FillsAParameterAndLeavesItALeaf) {
  const Parameter weight(zeros({2, 3}));
  EXPECT_TRUE(eye_(weight).is_same(weight));
  expect_values(weight, {1, 0, 0, 0, 1, 0});
  ones_(weight[0]);
  constant_(weight[1], 2.5);
  expect_values(weight, {1, 1, 1, 2.5, 2.5, 2.5});
  EXPECT_TRUE(weight.is_leaf() && weight.requires_grad());
}

TEST(Init, XavierAndKaimingFollowTheFans) {
  manual_seed(0);
  // The fan-in is 80, and the fan-out 400.
  const Parameter weight(zeros({100, 20, 2, 2}));
  expect_spread(xavier_uniform_(weight, 2), 2 * std::sqrt(2.0 / 480), true);
  expect_spread(xavier_normal_(weight), std::sqrt(2.0 / 480), false);
  expect_spread(kaiming_uniform_(weight, {.a = 3}), std::sqrt(0.2 / 80), true);
  expect_spread(kaiming_normal_(weight), std::sqrt(2.0 / 80), false);
  expect_spread(
      kaiming_normal_(weight, {.mode = FanMode::FanOut, .nonlinearity = Nonlinearity::Tanh}),
      5.0 / 3 / 20, false);
  EXPECT_DOUBLE_EQ(calculate_gain(Nonlinearity::LeakyReLU), std::sqrt(2 / 1.0001));
}

TEST(Init, TruncNormalInvertsTheDistributionOfUniformDraws) {
  for (const TruncNormalOptions options :
       {TruncNormalOptions{}, {.std = 0.02}, {.mean = 1, .std = 0.5, .a = 3, .b = 4}}) {
    manual_seed(0);
    const auto levels = rand({1000}, {.dtype = DType::Float64}).to_vector<double>();
    manual_seed(0);
    const auto draws =
        trunc_normal_(zeros({1000}, {.dtype = DType::Float64}), options).to_vector<double>();
    const auto above = [&](double x) {
      return std::erfc((x - options.mean) / options.std / std::numbers::sqrt2);
    };
    for (std::size_t i = 0; i < draws.size(); ++i) {
      ASSERT_NEAR((above(options.a) - above(draws[i])) / (above(options.a) - above(options.b)),
                  levels[i], 1e-9);
    }
  }
}

TEST(Init, OrthogonalGivesOrthonormalRowsOrColumns) {
  manual_seed(0);
  const Tensor wide = orthogonal_(zeros({3, 2, 4}), 2).flatten(1);
  expect_values(matmul(wide, wide.t()), {4, 0, 0, 0, 4, 0, 0, 0, 4});
  const Tensor tall = orthogonal_(zeros({65, 64}));
  EXPECT_TRUE(allclose(matmul(tall.t(), tall), eye(64), {.atol = 1e-6}));
}

TEST(Init, BadArgumentsAreNamed) {
  EXPECT_ERROR(xavier_normal_(zeros({3})), "xavier_normal_: the tensor needs two dimensions");
  EXPECT_ERROR(orthogonal_(zeros({2, 2}, {.dtype = DType::Int32})), "must be floating-point");
  EXPECT_ERROR(trunc_normal_(zeros({2}), {.a = 7, .b = 8}), "within 6 deviations");
  EXPECT_ERROR(eye_(zeros({2})), "must be a matrix");
}

}  // namespace
}  // namespace weft::nn::init
