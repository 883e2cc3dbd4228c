#include "tests/frontend/nn/expect.h"

namespace weft {
namespace {

TEST(Models, MobileNetV2HasTorchvisionsTensors) {
  const models::MobileNetV2 net = models::mobilenet_v2({.width_mult = 0.35});
  std::int64_t elements = 0;
  for (const Tensor& parameter : net.parameters()) elements += parameter.numel();
  EXPECT_EQ(elements, 1'677'128);
  const StateDict state = net.state_dict();
  EXPECT_EQ(state.size(), 314);
  // 32 * 0.35 is nearer to 8, which would lose over a tenth.
  EXPECT_EQ(state.at("features.0.0.weight").shape(), (Shape{16, 3, 3, 3}));
  EXPECT_EQ(state.at("features.1.conv.0.0.weight").shape(), (Shape{16, 1, 3, 3}));
  EXPECT_EQ(state.at("features.17.conv.3.running_var").shape(), Shape{112});
  EXPECT_EQ(state.at("classifier.1.weight").shape(), (Shape{1000, 1280}));
  EXPECT_EQ(jit(net)(randn({2, 3, 16, 16})).shape(), (Shape{2, 1000}));
}

TEST(Models, AnInvertedResidualHasAShortcutOnlyIfItKeepsTheShape) {
  const auto silenced = [](std::int64_t out, std::int64_t stride) {
    const models::InvertedResidual block(2, out, stride, 6);
    block.conv.at<nn::BatchNorm2d>(3).weight.detach().zero_();
    return jit(block)(ones({2, 2, 4, 4})).sum().item<float>();
  };
  EXPECT_EQ(silenced(2, 1), 64);
  EXPECT_EQ(silenced(2, 2), 0);
  EXPECT_EQ(silenced(3, 1), 0);
}

TEST(Models, MobileNetV2RefusesBadSizes) {
  EXPECT_ERROR(models::mobilenet_v2({.width_mult = 0}), "width_mult must be above 0");
  EXPECT_ERROR(models::InvertedResidual(8, 8, 3, 6), "stride must be 1 or 2, not 3");
  EXPECT_ERROR(models::InvertedResidual(8, 8, 1, 0), "expand_ratio must be at least 1");
}

}  // namespace
}  // namespace weft
