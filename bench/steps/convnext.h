// ConvNeXt-T, with the names of torchvision's and no stochastic depth.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::bench {

struct ToChannelsLast : nn::Module {
  Tensor operator()(const Tensor& x) const { return x.permute({0, 2, 3, 1}); }
};

struct ToChannelsFirst : nn::Module {
  Tensor operator()(const Tensor& x) const { return x.permute({0, 3, 1, 2}); }
};

// Normalises each pixel of [N, C, H, W] over its channels.
struct LayerNorm2d : nn::LayerNorm {
  explicit LayerNorm2d(std::int64_t channels) : nn::LayerNorm(channels, {.eps = 1e-6}) {}
  Tensor operator()(const Tensor& x) const {
    return nn::LayerNorm::operator()(x.permute({0, 2, 3, 1})).permute({0, 3, 1, 2});
  }
};

struct ConvNeXtBlock : nn::Module {
  explicit ConvNeXtBlock(std::int64_t width)
      : layer_scale(ones({width, 1, 1})),
        block(nn::Conv2d(width, width, 7, {.padding = 3, .groups = width}), ToChannelsLast(),
              nn::LayerNorm(width, {.eps = 1e-6}), nn::Linear(width, 4 * width), nn::GELU(),
              nn::Linear(4 * width, width), ToChannelsFirst()) {}

  Tensor operator()(const Tensor& x) const { return x + layer_scale * block(x); }

  nn::Parameter layer_scale;
  nn::Sequential block;
  WEFT_MEMBERS(layer_scale, block)
};

struct ConvNeXtTiny : nn::Module {
  ConvNeXtTiny() {
    constexpr std::array kDepths{3, 3, 9, 3};
    std::int64_t width = 96;
    features.append(nn::Sequential(nn::Conv2d(3, width, 4, {.stride = 4}), LayerNorm2d(width)));
    for (std::size_t i = 0; i < kDepths.size(); ++i) {
      if (i > 0) {
        features.append(
            nn::Sequential(LayerNorm2d(width), nn::Conv2d(width, 2 * width, 2, {.stride = 2})));
        width *= 2;
      }
      nn::Sequential stage;
      for (int j = 0; j < kDepths[i]; ++j) stage.append(ConvNeXtBlock(width));
      features.append(std::move(stage));
    }
  }

  Tensor operator()(const Tensor& x) const {
    return classifier(adaptive_avg_pool_2d(features(x), 1));
  }

  nn::Sequential features;
  nn::Sequential classifier{LayerNorm2d(768), nn::Flatten(), nn::Linear(768, 1000)};
  WEFT_MEMBERS(features, classifier)
};

}  // namespace weft::bench
