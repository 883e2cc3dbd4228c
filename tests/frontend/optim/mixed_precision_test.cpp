#include <weft/clip_grad.h>
#include <weft/grad_scaler.h>

#include <cmath>
#include <optional>
#include <vector>

#include "tests/frontend/optim/support.h"

namespace weft::test {
namespace {

class MixedPrecision : public ModeTest {};
WEFT_IN_EVERY_MODE(MixedPrecision);

class JittedScaler : public ModeTest {};
WEFT_JITTED_ON_EACH_DEVICE(JittedScaler);

TEST_P(MixedPrecision, AnOverflowSkipsTheStepAndLowersTheScale) {
  const Tensor w = leaf({1, 2});
  const Tensor plain = leaf({1, 2});
  optim::AdamW optimizer({w}, {.lr = 0.1, .amsgrad = true});
  optim::AdamW reference({plain}, {.lr = 0.1, .amsgrad = true});
  optim::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
  auto step = jit(
      [&](const Tensor& x) {
        optimizer.zero_grad();
        scaler.scale((w * x).sum()).backward();
        scaler.step(optimizer);
        scaler.update();
      },
      {.error_on_break = true});

  std::vector<double> scales;
  for (const float gradient : {INFINITY, 1.F, -2.F, 3.F, NAN, 3e38F, 1.F, 2.F}) {
    step(floats({1, gradient}));
    scales.push_back(scaler.get_scale());
    if (std::abs(gradient) < 10) {
      plain.set_grad(floats({1, gradient}));
      reference.step();
    }
    EXPECT_EQ(w.to_vector<float>(), plain.to_vector<float>());
    EXPECT_TRUE(same_state(optimizer.state_dict(), reference.state_dict()));
  }
  EXPECT_EQ(scales, (std::vector<double>{4, 4, 8, 8, 4, 2, 2, 4}));
  EXPECT_EQ(step.stats().programs, if_jitted(1));
}

TEST_P(MixedPrecision, AutocastTrainsAsFloat32Does) {
  const Tensor x = randn({8, 4}).to(device());
  const Tensor labels = tensor({0, 1, 2, 0, 1, 2, 0, 1}, here());
  const auto last_loss = [&](std::optional<DType> dtype) {
    manual_seed(1);
    nn::Linear net(4, 3);
    net.to(device());
    optim::SGD optimizer(net.parameters(), {.lr = 0.5});
    optim::GradScaler scaler({.init_scale = 256, .enabled = dtype == DType::Float16});
    auto step = jit([&] {
      optimizer.zero_grad();
      Tensor loss;
      {
        const AutocastGuard autocast(dtype);
        const Tensor logits = net(x);
        EXPECT_EQ(logits.dtype(), dtype.value_or(DType::Float32));
        loss = cross_entropy(logits, labels);
      }
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
      return loss;
    });
    for (int i = 0; i < 9; ++i) step();
    const Tensor loss = step();
    EXPECT_EQ(loss.dtype(), DType::Float32);
    EXPECT_EQ(net.weight.grad().dtype(), DType::Float32);
    EXPECT_EQ(step.stats().programs, if_jitted(1));
    return loss.item<double>();
  };
  const double exact = last_loss(std::nullopt);
  EXPECT_NEAR(last_loss(DType::BFloat16), exact, 0x1p-7);
  EXPECT_NEAR(last_loss(DType::Float16), exact, 0x1p-10);
}

TEST_P(JittedScaler, UnscalingClippingAndSteppingManyTakesFewLaunches) {
  const std::vector<Tensor> w = many_parameters(60, device());
  optim::AdamW optimizer(w, {.lr = 0.5, .weight_decay = 0});
  optim::GradScaler scaler({.init_scale = 4});
  scaler.scale(floats({1}));
  auto step = jit(
      [&] {
        scaler.unscale_(optimizer);
        Tensor norm = nn::clip_grad_norm_(w, 100, {.norm_type = INFINITY});
        scaler.step(optimizer);
        scaler.update();
        return norm;
      },
      {.error_on_break = true});
  EXPECT_VALUES(step(), 0.25);
  EXPECT_LE(step.stats().kernels, 16) << step.explain();
  for (const Tensor& each : w) ASSERT_FLOAT_EQ(each.to_vector<float>().back(), 0.5);
}

TEST_P(JittedScaler, ABadLabelLeavesItAsItWas) {
  const Tensor w = leaf({1, 2});
  optim::SGD optimizer({w});
  optim::GradScaler scaler({.growth_interval = 1});
  auto step = jit([&] {
    const Tensor loss = cross_entropy(w.unsqueeze(0), tensor({2}, here()));
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    return loss;
  });
  const StateDict before = snapshot(scaler.state_dict());
  EXPECT_ERROR(step().item<float>(), "cross_entropy");
  EXPECT_TRUE(same_state(scaler.state_dict(), before));
  EXPECT_VALUES(w, 1, 2);
}

TEST(GradScaler, EachOptimizerSkipsByItsOwnGradients) {
  const std::vector<Tensor> w = {zeros({1}).requires_grad_(), zeros({1}).requires_grad_()};
  optim::SGD first({w[0]}, {.lr = 1});
  optim::SGD second({w[1]}, {.lr = 1});
  optim::GradScaler scaler({.init_scale = 4});
  w[0].set_grad(tensor({INFINITY}));
  w[1].set_grad(tensor({8.F}));
  scaler.step(first);
  scaler.step(second);
  scaler.update();
  EXPECT_VALUES(w[0], 0);
  EXPECT_VALUES(w[1], -2);
  EXPECT_EQ(scaler.get_scale(), 2);
}

TEST(GradScaler, TheScaleNeverGrowsToInfinity) {
  const std::vector<Tensor> w = many_parameters(1, Device::cpu());
  optim::SGD optimizer(w);
  optim::GradScaler scaler({.init_scale = 0x1p127, .growth_interval = 1});
  scaler.step(optimizer);
  scaler.update();
  EXPECT_EQ(scaler.get_scale(), 0x1p127);
}

TEST(GradScaler, MisuseIsNamed) {
  const std::vector<Tensor> w = many_parameters(1, Device::cpu());
  optim::SGD optimizer(w);
  optim::GradScaler scaler;
  EXPECT_ERROR(scaler.update(), "step() has not been called");
  scaler.unscale_(optimizer);
  EXPECT_ERROR(scaler.unscale_(optimizer), "unscale_() has been called");
  scaler.step(optimizer);
  EXPECT_ERROR(scaler.step(optimizer), "since the last update()");
  EXPECT_ERROR(scaler.update(0), "above 0");
  scaler.update(32);
  EXPECT_EQ(scaler.get_scale(), 32);
  EXPECT_ERROR(optim::GradScaler({.growth_factor = 1}), "growth_factor");

  const Tensor half = tensor({1}, {.dtype = DType::Float16, .requires_grad = true});
  half.set_grad(half.detach());
  optim::SGD narrow({half});
  EXPECT_ERROR(scaler.step(narrow), "float16 gradients");
}

}  // namespace
}  // namespace weft::test
