// What the layers cost, and their accuracy where it is hard, on each back end.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/frontend/modes.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

class LayerKernels : public ModeTest {
 protected:
  // Drawn on the host, which is quicker than the simulated device.
  static Tensor draw(const Shape& shape) { return randn(shape).to(device()); }

  template <typename F>
  static void expect_one_kernel(const F& function, const Tensor& x) {
    const auto jitted = jit(function);
    jitted(x);
    EXPECT_EQ(jitted.stats().kernels, 1) << jitted.explain();
    EXPECT_THAT(jitted.explain(), HasSubstr("resident_rows"));
  }
};
WEFT_JITTED_ON_EACH_DEVICE(LayerKernels);

TEST_P(LayerKernels, SoftmaxIsOneKernel) {
  for (const Shape& shape : {Shape{2, 3, 37}, Shape{4, 1024}}) {
    expect_one_kernel([](const Tensor& x) { return softmax(x, -1); }, draw(shape).requires_grad_());
  }
  expect_one_kernel([](const Tensor& x) { return log_softmax(x, -1); }, draw({1, 1000}));
}

// Each layer keeps its product for the backward pass, and not the activation's exponential too.
TEST_P(LayerKernels, ABackwardPassRecomputesAnActivation) {
  if (GetParam().on_gpu) GTEST_SKIP() << "too large for the simulated device";
  constexpr int kLayers = 12;
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const Tensor weight = (draw({16, 16}) / 2).to(dtype);
    const Tensor input = draw({16384, 16}).to(dtype).requires_grad_();
    const auto gradient = [&] {
      Tensor x = input;
      for (int i = 0; i < kLayers; ++i) x = silu(linear(x, weight));
      input.set_grad({});
      x.sum().backward();
      return input.grad();
    };
    const auto jitted = jit(gradient);
    const Tensor got = jitted().to(DType::Float32);
    const Tensor wanted = gradient().to(DType::Float32);
    EXPECT_LT(((got - wanted).abs().sum() / wanted.abs().sum()).item<double>(),
              dtype == DType::Float32 ? 1e-5 : 2e-2);
    EXPECT_LE(jitted.stats().peak_bytes, (kLayers + 5) * input.numel() * element_size(dtype));
  }
}

TEST_P(LayerKernels, CrossEntropyKeepsNoWideCopyOfHalfLogits) {
  if (GetParam().on_gpu) GTEST_SKIP() << "too large for the simulated device";
  const Tensor logits = draw({2, 64, 2048}).to(DType::BFloat16).requires_grad_();
  const auto step = jit([&](const Tensor& labels) {
    cross_entropy(logits.to(DType::Float32).flatten(0, 1), labels).backward();
  });
  step(arange(128));
  EXPECT_LT(step.stats().peak_bytes, 3 * logits.numel()) << step.explain();
  const Tensor wanted =
      (softmax(logits.detach().to(DType::Float32), 2).flatten(0, 1) - eye(128, 2048)) / 128;
  EXPECT_TRUE(allclose(logits.grad().to(DType::Float32).flatten(0, 1), wanted, {.rtol = 1e-2}));
}

TEST_P(LayerKernels, LayerNormIsOneKernel) {
  for (const Shape& shape : {Shape{2, 3, 37}, Shape{4, 768}}) {
    nn::LayerNorm norm(shape.back());
    norm.to(device());
    expect_one_kernel([&](const Tensor& x) { return norm(x); }, draw(shape).requires_grad_());
  }
  expect_one_kernel([](const Tensor& x) { return rms_norm(x, 768); },
                    draw({1, 768}).to(DType::BFloat16));
}

TEST_P(LayerKernels, AttentionMasksScalesAndDropsInItsSoftmax) {
  const auto attend = jit([](const Tensor& x, double p) {
    return scaled_dot_product_attention(x, x, x, {.dropout_p = p, .is_causal = true, .scale = p});
  });
  attend(draw({2, 8, 4}), 0.5);
  attend(draw({2, 8, 4}), 0.25);
  // A call reads its four numbers from memory.
  EXPECT_EQ(attend.stats().kernels, 5) << attend.explain();
  EXPECT_EQ(attend.stats().programs, 1);
}

TEST_P(LayerKernels, GroupedQueriesDoNotRepeatKeysAndValues) {
  const Tensor keys = draw({1, 1, 256, 16});
  const auto attend = jit([&](const Tensor& query) {
    return scaled_dot_product_attention(query, keys, keys, {.enable_gqa = true});
  });
  attend(draw({1, 4, 1, 16}));
  EXPECT_EQ(attend.stats().kernels, 2) << attend.explain();
  EXPECT_LT(attend.stats().bytes_moved, 4 * sizeof(float) * keys.numel());
}

class LayerValues : public ModeTest {};
WEFT_IN_EVERY_MODE(LayerValues);

TEST_P(LayerValues, VarianceDoesNotCancel) {
  const auto normalized = jit([](const Tensor& x) {
    return std::vector{layer_norm(x, 4, {}, {}, {.eps = 0}), group_norm(x, 1, {}, {}, {.eps = 0}),
                       instance_norm(x, {}, {}, {}, {}, {.eps = 0})};
  });
  const double step = 1 / std::sqrt(5.0);
  for (const Tensor& y : normalized(floats({4095.25, 4095.75, 4096.25, 4096.75}).view({1, 1, 4}))) {
    EXPECT_VALUES(y, -3 * step, -step, step, 3 * step);
  }
}

TEST_P(LayerValues, ACumulativeAverageNeedsNoBreakAndOneProgram) {
  nn::BatchNorm1d norm(1, {.momentum = std::nullopt});
  norm.to(device());
  const auto step = jit([&](const Tensor& x) { norm(x.unsqueeze(1)); }, {.error_on_break = true});
  for (const float size : {1.0F, 2.0F, 6.0F}) step(floats({0, 2 * size}));
  EXPECT_VALUES(norm.running_mean, 3);
  EXPECT_VALUES(norm.running_var, (2 + 8 + 72) / 3.0);
  EXPECT_EQ(step.stats().programs, if_jitted(1));
}

TEST_P(LayerValues, AQueryThatMayAttendToNothingGivesZerosAndNoGradient) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const Tensor x = leaf({1, 2});
  const Tensor mask = floats({kMasked, kMasked, 0, kMasked}).view({2, 2});
  const Tensor y = jit([&] {
    const Tensor rows = x.unsqueeze(1);
    Tensor attended = scaled_dot_product_attention(rows, rows, rows, {.attn_mask = mask});
    attended.sum().backward();
    return attended;
  })();
  EXPECT_VALUES(y, 0, 1);
  EXPECT_VALUES(x.grad(), 1, 0);
}

}  // namespace
}  // namespace weft::test
