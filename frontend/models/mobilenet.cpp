#include <weft/models.h>
#include <weft/ops.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/models/conv.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"

namespace weft::models {
namespace {

struct Stage {
  std::int64_t expand_ratio;
  std::int64_t channels;
  int blocks;
  // Of its first block.
  std::int64_t stride;
};

constexpr std::array<Stage, 7> kStages{{{1, 16, 1, 1},
                                        {6, 24, 2, 2},
                                        {6, 32, 3, 2},
                                        {6, 64, 4, 2},
                                        {6, 96, 3, 1},
                                        {6, 160, 3, 2},
                                        {6, 320, 1, 1}}};
constexpr std::int64_t kStemChannels = 32;
constexpr std::int64_t kLastChannels = 1280;
constexpr double kMaxWidthMult = 64;

// The nearest multiple of 8, or the next one if that would lose over a tenth.
std::int64_t scaled(std::int64_t channels, double factor) {
  const double exact = static_cast<double>(channels) * factor;
  const std::int64_t nearest = std::max<std::int64_t>(std::llround(exact / 8), 1) * 8;
  return static_cast<double>(nearest) < 0.9 * exact ? nearest + 8 : nearest;
}

nn::Sequential conv_norm_relu6(std::int64_t in, std::int64_t out, std::int64_t kernel,
                               std::int64_t stride = 1, std::int64_t groups = 1) {
  return nn::Sequential(conv(in, out, kernel, stride, groups), nn::BatchNorm2d(out), nn::ReLU6());
}

}  // namespace

InvertedResidual::InvertedResidual(std::int64_t in_channels, std::int64_t out_channels,
                                   std::int64_t stride, std::int64_t expand_ratio)
    : use_res_connect(stride == 1 && in_channels == out_channels) {
  if (stride != 1 && stride != 2) fail("InvertedResidual: stride must be 1 or 2, not {}", stride);
  detail::check_at_least("InvertedResidual", "expand_ratio", expand_ratio, 1);
  const std::int64_t hidden = in_channels * expand_ratio;
  if (expand_ratio != 1) conv.append(conv_norm_relu6(in_channels, hidden, 1));
  conv.append(conv_norm_relu6(hidden, hidden, 3, stride, hidden));
  conv.append(models::conv(hidden, out_channels, 1));
  conv.append(nn::BatchNorm2d(out_channels));
}

Tensor InvertedResidual::operator()(const Tensor& input) const {
  return hooked(input, use_res_connect ? input + conv(input) : conv(input));
}

MobileNetV2::MobileNetV2(const MobileNetV2Options& options) {
  const double width = options.width_mult;
  if (!(width > 0 && width <= kMaxWidthMult)) {
    fail("MobileNetV2: width_mult must be above 0 and at most {}, not {}", kMaxWidthMult, width);
  }
  std::int64_t in = scaled(kStemChannels, width);
  features.append(conv_norm_relu6(3, in, 3, 2));
  for (const Stage& stage : kStages) {
    const std::int64_t out = scaled(stage.channels, width);
    for (int i = 0; i < stage.blocks; ++i) {
      features.append(InvertedResidual(in, out, i == 0 ? stage.stride : 1, stage.expand_ratio));
      in = out;
    }
  }
  const std::int64_t last = scaled(kLastChannels, std::max(width, 1.0));
  features.append(conv_norm_relu6(in, last, 1));

  nn::Linear head(last, options.num_classes);
  head.weight.detach().normal_(0, 0.01);
  head.bias.detach().zero_();
  classifier = nn::Sequential(nn::Dropout(options.dropout), std::move(head));
}

Tensor MobileNetV2::operator()(const Tensor& images) const {
  return hooked(images, classifier(features(images).mean({2, 3})));
}

MobileNetV2 mobilenet_v2(const MobileNetV2Options& options) { return MobileNetV2(options); }

}  // namespace weft::models
