/// @file
/// Models with torchvision's layers, names and initial weights, so its checkpoints load as they
/// are.
#pragma once

#include <weft/nn.h>

#include <array>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
/// Ready-made networks.
namespace weft::models {

/// Two 3x3 convolutions and a shortcut. It gives `width` channels.
struct BasicBlock : nn::Hookable {
  BasicBlock(std::int64_t in_channels, std::int64_t width, std::int64_t stride = 1);
  Tensor operator()(const Tensor& input) const;

  /// @name Layers
  /// In the order in which they are applied.
  /// @{
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  /// @}
  /// On the shortcut, when the block changes the shape.
  std::optional<nn::Sequential> downsample;
  WEFT_MEMBERS(conv1, bn1, conv2, bn2, downsample)
};

/// 1x1, 3x3 and 1x1 convolutions and a shortcut, with the stride on the 3x3 (ResNet v1.5). It gives
/// `4 * width` channels.
struct Bottleneck : nn::Hookable {
  Bottleneck(std::int64_t in_channels, std::int64_t width, std::int64_t stride = 1);
  Tensor operator()(const Tensor& input) const;

  /// @name Layers
  /// In the order in which they are applied.
  /// @{
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Conv2d conv3;
  nn::BatchNorm2d bn3;
  /// @}
  /// On the shortcut, when the block changes the shape.
  std::optional<nn::Sequential> downsample;
  WEFT_MEMBERS(conv1, bn1, conv2, bn2, conv3, bn3, downsample)
};

/// BasicBlock or Bottleneck.
enum class ResNetBlock : std::uint8_t { Basic, Bottleneck };

/// For ResNet.
struct ResNetOptions {
  /// How many logits there are for each image.
  std::int64_t num_classes = 1000;
  /// Starts each block's last batch norm at 0, so that the block starts as its shortcut.
  bool zero_init_residual = false;
};

/// The network of "Deep Residual Learning for Image Recognition".
struct ResNet : nn::Hookable {
  /// `depths` counts the blocks of `layer1` to `layer4`.
  ResNet(ResNetBlock block, const std::array<int, 4>& depths, const ResNetOptions& options = {});
  /// From images [N, 3, H, W] to logits [N, num_classes].
  Tensor operator()(const Tensor& images) const;

  /// @name Layers
  /// In the order in which they are applied.
  /// @{
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::MaxPool2d maxpool;
  nn::Sequential layer1;
  nn::Sequential layer2;
  nn::Sequential layer3;
  nn::Sequential layer4;
  nn::AdaptiveAvgPool2d avgpool;
  nn::Linear fc;
  /// @}
  WEFT_MEMBERS(conv1, bn1, maxpool, layer1, layer2, layer3, layer4, avgpool, fc)
};

/// Basic blocks, 2, 2, 2 and 2 deep.
ResNet resnet18(const ResNetOptions& options = {});
/// Bottlenecks, 3, 4, 6 and 3 deep.
ResNet resnet50(const ResNetOptions& options = {});

/// A 1x1 convolution that widens by `expand_ratio` (left out if that is 1), a depthwise 3x3 and a
/// 1x1 that narrows, with a shortcut if the block keeps the shape. `stride` is 1 or 2.
struct InvertedResidual : nn::Hookable {
  InvertedResidual(std::int64_t in_channels, std::int64_t out_channels, std::int64_t stride,
                   std::int64_t expand_ratio);
  Tensor operator()(const Tensor& input) const;

  /// The convolutions, with their norms and activations.
  nn::Sequential conv;
  /// Whether the input is added to the result.
  bool use_res_connect;
  WEFT_MEMBERS(conv)
};

/// For MobileNetV2.
struct MobileNetV2Options {
  /// How many logits there are for each image.
  std::int64_t num_classes = 1000;
  /// Scales every layer's channels, which are then rounded to a multiple of 8.
  double width_mult = 1.0;
  /// Before the last layer.
  double dropout = 0.2;
};

/// The network of "MobileNetV2: Inverted Residuals and Linear Bottlenecks".
struct MobileNetV2 : nn::Hookable {
  explicit MobileNetV2(const MobileNetV2Options& options = {});
  /// From images [N, 3, H, W] to logits [N, num_classes].
  Tensor operator()(const Tensor& images) const;

  /// All up to the global average pool.
  nn::Sequential features;
  /// Dropout and a linear layer.
  nn::Sequential classifier;
  WEFT_MEMBERS(features, classifier)
};

/// The same, by torchvision's name for it.
MobileNetV2 mobilenet_v2(const MobileNetV2Options& options = {});

}  // namespace weft::models
#pragma GCC visibility pop
