#include <weft/models.h>
#include <weft/ops.h>

#include "frontend/models/conv.h"
#include "runtime/base/check.h"

namespace weft::models {
namespace {

constexpr std::int64_t kStemWidth = 64;
constexpr std::int64_t kBottleneckExpansion = 4;

std::optional<nn::Sequential> projection(std::int64_t in, std::int64_t out, std::int64_t stride) {
  if (in == out && stride == 1) return std::nullopt;
  return nn::Sequential(conv(in, out, 1, stride), nn::BatchNorm2d(out));
}

Tensor join(const Tensor& branch, const std::optional<nn::Sequential>& downsample,
            const Tensor& input) {
  return relu(branch + (downsample ? (*downsample)(input) : input));
}

// The channels that stage 0 to 3 gives.
std::int64_t stage_channels(ResNetBlock block, int stage) {
  return (kStemWidth << stage) * (block == ResNetBlock::Basic ? 1 : kBottleneckExpansion);
}

nn::Sequential make_stage(ResNetBlock block, int stage, int depth, const ResNetOptions& options) {
  if (depth < 1) fail("ResNet: layer{} needs at least one block, not {}", stage + 1, depth);
  nn::Sequential blocks;
  auto append = [&](auto made, auto last_norm) {
    if (options.zero_init_residual) (made.*last_norm).weight.detach().zero_();
    blocks.append(std::move(made));
  };
  const std::int64_t width = kStemWidth << stage;
  std::int64_t in = stage == 0 ? kStemWidth : stage_channels(block, stage - 1);
  for (int i = 0; i < depth; ++i) {
    const std::int64_t stride = i == 0 && stage > 0 ? 2 : 1;
    if (block == ResNetBlock::Basic) {
      append(BasicBlock(in, width, stride), &BasicBlock::bn2);
    } else {
      append(Bottleneck(in, width, stride), &Bottleneck::bn3);
    }
    in = stage_channels(block, stage);
  }
  return blocks;
}

}  // namespace

BasicBlock::BasicBlock(std::int64_t in_channels, std::int64_t width, std::int64_t stride)
    : conv1(conv(in_channels, width, 3, stride)),
      bn1(width),
      conv2(conv(width, width, 3)),
      bn2(width),
      downsample(projection(in_channels, width, stride)) {}

Tensor BasicBlock::operator()(const Tensor& input) const {
  const Tensor x = relu(bn1(conv1(input)));
  return hooked(input, join(bn2(conv2(x)), downsample, input));
}

Bottleneck::Bottleneck(std::int64_t in_channels, std::int64_t width, std::int64_t stride)
    : conv1(conv(in_channels, width, 1)),
      bn1(width),
      conv2(conv(width, width, 3, stride)),
      bn2(width),
      conv3(conv(width, width * kBottleneckExpansion, 1)),
      bn3(width * kBottleneckExpansion),
      downsample(projection(in_channels, width * kBottleneckExpansion, stride)) {}

Tensor Bottleneck::operator()(const Tensor& input) const {
  Tensor x = relu(bn1(conv1(input)));
  x = relu(bn2(conv2(x)));
  return hooked(input, join(bn3(conv3(x)), downsample, input));
}

ResNet::ResNet(ResNetBlock block, const std::array<int, 4>& depths, const ResNetOptions& options)
    : conv1(conv(3, kStemWidth, 7, 2)),
      bn1(kStemWidth),
      maxpool(3, {.stride = 2, .padding = 1}),
      layer1(make_stage(block, 0, depths[0], options)),
      layer2(make_stage(block, 1, depths[1], options)),
      layer3(make_stage(block, 2, depths[2], options)),
      layer4(make_stage(block, 3, depths[3], options)),
      avgpool(1),
      fc(stage_channels(block, 3), options.num_classes) {}

Tensor ResNet::operator()(const Tensor& images) const {
  Tensor x = maxpool(relu(bn1(conv1(images))));
  x = layer4(layer3(layer2(layer1(x))));
  return hooked(images, fc(avgpool(x).flatten(1)));
}

ResNet resnet18(const ResNetOptions& options) {
  return {ResNetBlock::Basic, {2, 2, 2, 2}, options};
}

ResNet resnet50(const ResNetOptions& options) {
  return {ResNetBlock::Bottleneck, {3, 4, 6, 3}, options};
}

}  // namespace weft::models
