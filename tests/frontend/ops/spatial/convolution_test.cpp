#include <cmath>
#include <regex>
#include <string>
#include <utility>

#include "tests/frontend/ops/spatial/support.h"

namespace weft::test {
namespace {

using Convolutions = SpatialTest;
WEFT_IN_EVERY_MODE(Convolutions);

TEST_P(Convolutions, EachPaddingModePutsTheOddCellAfter) {
  const auto padded = [](nn::PaddingMode mode) {
    nn::Conv1d layer(1, 1, 4, {.padding = "same", .bias = false, .padding_mode = mode});
    layer.weight = nn::Parameter(floats({1000, 100, 10, 1}).reshape({1, 1, 4}));
    return run(layer, signal({1, 2, 3}));
  };
  EXPECT_VALUES(padded(nn::PaddingMode::Zeros), 123, 1230, 2300);
  EXPECT_VALUES(padded(nn::PaddingMode::Reflect), 2123, 1232, 2321);
  EXPECT_VALUES(padded(nn::PaddingMode::Replicate), 1123, 1233, 2333);
  EXPECT_VALUES(padded(nn::PaddingMode::Circular), 3123, 1231, 2312);
}

TEST_P(Convolutions, APaddingModeTakesItsSizesHeightFirst) {
  nn::Conv2d layer(1, 1, 1,
                   {.padding = {0, 1}, .bias = false, .padding_mode = nn::PaddingMode::Replicate});
  layer.weight = nn::Parameter(ones({1, 1, 1, 1}, here()));
  EXPECT_VALUES(run(layer, floats({1, 2}).reshape({1, 2, 1})), 1, 1, 1, 2, 2, 2);
}

// Layers of this size are Winograd's on the CPU.
class OneOutlier : public SpatialTest {
 protected:
  static Tensor convolve(const Tensor& images) {
    const Tensor weight = ones({64, 64, 3, 3}, here());
    const auto layer = [&](const Tensor& x) { return conv2d(x, weight, {}, {.padding = 1}); };
    return run(layer, images.to(device())).to(Device::cpu());
  }

  static Tensor ones_but_for(double value) {
    const Tensor images = ones({2, 64, 28, 28});
    images.select(0, 0).select(0, 5).select(0, 12).select(0, 12).fill_(value);
    return images;
  }

  static std::int64_t count_a_channel(const Tensor& mask) {
    return mask.sum().item<std::int64_t>() / 64;
  }
};
WEFT_IN_EVERY_MODE(OneOutlier);

TEST_P(OneOutlier, AnInfinityReachesOnlyTheWindowsThatHoldIt) {
  const Tensor y = convolve(ones_but_for(INFINITY));
  EXPECT_EQ(count_a_channel(isinf(y)), 9);
  EXPECT_FALSE(isnan(y).any().item<bool>());
}

TEST_P(OneOutlier, AHugeValueLeavesTheOtherWindowsExact) {
  // The four tiles that see it.
  const Tensor near = convolve(ones_but_for(-1e9)).select(0, 0).slice(1, 8, 16).slice(2, 8, 16);
  EXPECT_EQ(count_a_channel(near < -9e8), 9);
  EXPECT_EQ(count_a_channel(near == 576), 64 - 9);
}

TEST_P(OneOutlier, ZerosAroundAPatchStayZeros) {
  const Tensor images = zeros({2, 64, 28, 28});
  images.select(0, 0).slice(1, 9, 15).slice(2, 10, 13).fill_(1);
  const Tensor y = convolve(images);
  EXPECT_EQ(count_a_channel(y > 0), 40);
  EXPECT_FALSE((y < 0).any().item<bool>());
}

TEST(ConvolutionModules, StartAsPyTorchsDo) {
  manual_seed(0);
  const auto expect_fan_in = [](const auto& layer, const Shape& shape, double fan_in) {
    EXPECT_EQ(layer.weight.shape(), shape);
    for (const Tensor& parameter : layer.parameters()) {
      const double largest = abs(parameter).amax().item<double>() * std::sqrt(fan_in);
      EXPECT_TRUE(largest > 0.9 && largest <= 1 + 1e-6) << largest;
    }
  };
  expect_fan_in(nn::Conv1d(6, 100, 5, {.groups = 2}), {100, 3, 5}, 15);
  expect_fan_in(nn::Conv3d(2, 100, {1, 2, 3}), {100, 2, 1, 2, 3}, 12);
  expect_fan_in(nn::ConvTranspose2d(4, 100, 2, {.groups = 2}), {4, 50, 2, 2}, 200);
}

TEST(ConvolutionModules, ATransposedOneFindsItsOutputPadding) {
  const nn::ConvTranspose2d up(2, 3, 3, {.stride = 2, .padding = 1});
  const Tensor x = ones({1, 2, 4, 4});
  EXPECT_EQ(up(x).shape(), Shape({1, 3, 7, 7}));
  EXPECT_EQ(up(x, {1, 3, 8, 7}).shape(), Shape({1, 3, 8, 7}));
  EXPECT_ERROR(up(x, {7, 9}), "output_size [7, 9] must be from 7 to 8 in spatial dimension 1");
}

TEST(ConvolutionModules, RefuseBadSettingsByName) {
  EXPECT_ERROR(nn::Conv1d(1, 1, 3, {.stride = 2, .padding = "same"}), "Conv1d: padding \"same\"");
  EXPECT_ERROR(nn::Conv2d(1, 1, 3, {.padding = "full"}), "not \"full\"");
  EXPECT_ERROR(nn::Conv3d(4, 4, 2'000'000'000), "Conv3d: ");
  EXPECT_ERROR(nn::ConvTranspose3d(4, 6, 3, {.groups = 4}),
               "ConvTranspose3d: groups=4 must divide");
}

TEST(ConvolutionModules, FoldSumsWhatUnfoldRepeats) {
  const Tensor columns = nn::Unfold(2)(ones({1, 2, 3}));
  EXPECT_VALUES(nn::Fold({2, 3}, 2)(columns), 1, 2, 1, 1, 2, 1);
}

class LibraryPlans : public SpatialTest {
 protected:
  // One for the result and one for each gradient, where loops would be the fallback.
  template <typename Layer>
  static void expect_three_plans(Layer layer, const Shape& shape) {
    layer.to(device());
    const Tensor x = ones(shape, here()).requires_grad_();
    const auto step = jit([&] { square(layer(x)).sum().backward(); });
    step();
    const std::string report = step.explain();
    const std::regex plan("oneDNN|cuDNN|GEMM|Winograd|generated depthwise");
    EXPECT_EQ(std::distance(std::sregex_iterator(report.begin(), report.end(), plan), {}), 3)
        << report;
  }
};
WEFT_JITTED_ON_EACH_DEVICE(LibraryPlans);

TEST_P(LibraryPlans, TakeDepthwiseConvolutions) {
  expect_three_plans(nn::Conv1d(16, 16, 4, {.padding = "same", .groups = 16}), {2, 16, 9});
  expect_three_plans(nn::Conv2d(16, 16, 3, {.stride = 2, .padding = 1, .groups = 16}),
                     {2, 16, 8, 8});
  expect_three_plans(nn::Conv2d(8, 16, 3, {.padding = 2, .dilation = 2, .groups = 8}),
                     {2, 8, 6, 6});
  expect_three_plans(nn::Conv3d(8, 8, 3, {.padding = 1, .groups = 8}), {1, 8, 4, 4, 4});
}

TEST_P(LibraryPlans, TakeTransposedConvolutions) {
  expect_three_plans(nn::ConvTranspose1d(8, 4, 8, {.stride = 4, .padding = 2}), {2, 8, 5});
  expect_three_plans(nn::ConvTranspose2d(8, 8, 3, {.stride = 2, .padding = 1, .output_padding = 1}),
                     {2, 8, 4, 4});
  expect_three_plans(nn::ConvTranspose2d(8, 8, 4, {.stride = 2, .padding = 1, .groups = 8}),
                     {2, 8, 4, 4});
  expect_three_plans(nn::ConvTranspose3d(8, 4, 2, {.stride = 2}), {1, 8, 3, 3, 3});
}

}  // namespace
}  // namespace weft::test
