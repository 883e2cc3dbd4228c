// Clipping and accumulation.
#include <weft/clip_grad.h>

#include <cmath>
#include <vector>

#include "tests/frontend/optim/support.h"

namespace weft::test {
namespace {

class Gradients : public ModeTest {};
WEFT_IN_EVERY_MODE(Gradients);

class JittedGradients : public ModeTest {};
WEFT_JITTED_ON_EACH_DEVICE(JittedGradients);

TEST_P(Gradients, ClippingScalesThemAsOneVector) {
  const std::vector<Tensor> w = {leaf({0, 0}), leaf({0}), leaf({0}), leaf({})};
  auto clip = jit([&](double most, double p) {
    w[0].set_grad(floats({3, -4}));
    w[1].set_grad(floats({12}));
    w[3].set_grad(floats({}));
    return nn::clip_grad_norm_(w, most, {.norm_type = p});
  });
  EXPECT_VALUES(clip(6.5, 2), 13);
  EXPECT_VALUES(w[0].grad(), 1.5, -2);
  EXPECT_VALUES(w[1].grad(), 6);
  EXPECT_VALUES(clip(20, 2), 13);
  EXPECT_VALUES(w[0].grad(), 3, -4);
  EXPECT_EQ(clip.stats().programs, if_jitted(1));
  EXPECT_EQ(clip.stats().breaks, 0);
  EXPECT_VALUES(clip(3, INFINITY), 12);
  EXPECT_VALUES(w[0].grad(), 0.75, -1);
  EXPECT_FALSE(w[2].grad().defined());

  nn::clip_grad_value_(w, 0.875);
  EXPECT_VALUES(w[0].grad(), 0.75, -0.875);
}

TEST(ClipGrad, TakesOtherNormsAndMixedTypes) {
  const Tensor half = zeros({2}, {.dtype = DType::Float16, .requires_grad = true});
  const Tensor wide = zeros({1}, {.dtype = DType::Float64, .requires_grad = true});
  half.set_grad(tensor({300, -400}, {.dtype = DType::Float16}));
  wide.set_grad(tensor({500}, {.dtype = DType::Float64}));
  EXPECT_VALUES(nn::clip_grad_norm_({half, wide}, INFINITY, {.norm_type = 1}), 1200);
  EXPECT_VALUES(nn::clip_grad_norm_({half, wide}, 6, {.norm_type = 3}), 600);
  EXPECT_VALUES(half.grad(), 3, -4);
  EXPECT_VALUES(nn::clip_grad_norm_({}, 1), 0);
  EXPECT_ERROR(nn::clip_grad_norm_({half}, -1), "max_norm");
  EXPECT_ERROR(nn::clip_grad_norm_({half}, 1, {.norm_type = 0}), "norm_type");
  EXPECT_ERROR(nn::clip_grad_value_({half}, NAN), "clip_value");
  EXPECT_ERROR(nn::clip_grad_value_({half, Tensor()}, 1), "parameter 1 is undefined");
}

TEST_P(JittedGradients, ANormThatIsNotFiniteCanStopTheStep) {
  const Tensor w = leaf({1, 2});
  optim::SGD optimizer({w});
  w.set_grad(floats({1, INFINITY}));
  auto step = jit([&] {
    Tensor norm = nn::clip_grad_norm_({w}, 1, {.error_if_nonfinite = true});
    optimizer.step();
    return norm;
  });
  EXPECT_ERROR(step().item<float>(), "clip_grad_norm_: the norm is infinite or NaN");
  EXPECT_VALUES(w, 1, 2);
}

TEST_P(JittedGradients, ClippingManyTakesFewLaunches) {
  std::vector<Tensor> w = many_parameters(250, device());
  // Long enough for its sum to be split between tasks.
  for (const std::size_t size : {40'000, 50'000}) {
    w.push_back(floats(std::vector<float>(size)).requires_grad_());
    w.back().set_grad(floats(std::vector<float>(size, 1)));
  }
  double count = 0;
  for (const Tensor& each : w) count += static_cast<double>(each.numel());
  auto clip = jit([&] { return nn::clip_grad_norm_(w, 1); }, {.error_on_break = true});
  EXPECT_VALUES(clip(), std::sqrt(count));
  EXPECT_LE(clip.stats().kernels, 14) << clip.explain();
  for (const Tensor& each : w) {
    const std::vector<float> clipped = each.grad().to_vector<float>();
    ASSERT_FLOAT_EQ(clipped.front(), 1 / std::sqrt(count));
    ASSERT_EQ(clipped.back(), clipped.front());
  }
}

// The pattern of docs/guide/training.md.
TEST_P(Gradients, AccumulatedOnesMakeTheStepOfTheWholeBatch) {
  constexpr int kParts = 4;
  const Tensor x = floats({1, -2, 3, 0.5, 2, 1, -1, 4}).reshape({kParts, 2});
  const Tensor whole = leaf({1, -1});
  const Tensor parted = leaf({1, -1});
  optim::SGD reference({whole}, {.lr = 0.01, .momentum = 0.9});
  optim::SGD optimizer({parted}, {.lr = 0.01, .momentum = 0.9});
  auto accumulate =
      jit([&](const Tensor& part) { ((part * parted).square().mean() / kParts).backward(); });
  auto update = jit([&] {
    optimizer.step();
    optimizer.zero_grad();
  });
  for (int step = 0; step < 3; ++step) {
    for (int part = 0; part < kParts; ++part) accumulate(x[part]);
    update();
    reference.zero_grad();
    (x * whole).square().mean().backward();
    reference.step();
  }
  EXPECT_TRUE(holds(parted, whole.to_vector<double>()));
  EXPECT_EQ(accumulate.stats().programs, if_jitted(2));
  EXPECT_EQ(update.stats().programs, if_jitted(1));
}

}  // namespace
}  // namespace weft::test
