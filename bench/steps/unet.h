// The diffusion U-Net of unet.py.
#pragma once

#include <weft/weft.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "transformer_models.h"

namespace weft::bench {

struct UNet : nn::Module {
  // The channels at 32, 16, 8 and 4 pixels.
  static constexpr std::array<std::int64_t, 4> kWidths{128, 256, 256, 256};
  static constexpr std::size_t kAttentionLevel = 1;
  static constexpr std::int64_t kTimeWidth = 512;

  struct Attention : nn::Module {
    explicit Attention(std::int64_t width) : norm(32, width), attn(width, 4) {}

    Tensor operator()(const Tensor& x) const {
      const Tensor pixels = norm(x).flatten(2).transpose(1, 2);
      return x + attn(pixels).transpose(1, 2).reshape(x.shape());
    }

    nn::GroupNorm norm;
    SelfAttention attn;
    WEFT_MEMBERS(norm, attn)
  };

  struct Block : nn::Module {
    Block(std::int64_t inputs, std::int64_t outputs, bool attends)
        : norm1(32, inputs),
          conv1(inputs, outputs, 3, {.padding = 1}),
          time(kTimeWidth, outputs),
          norm2(32, outputs),
          conv2(outputs, outputs, 3, {.padding = 1}) {
      if (inputs != outputs) shortcut.emplace(inputs, outputs, 1);
      if (attends) attention.emplace(outputs);
    }

    Tensor operator()(const Tensor& x, const Tensor& embedding) const {
      Tensor y = conv1(silu(norm1(x))) + time(embedding).unsqueeze(2).unsqueeze(3);
      y = (shortcut ? (*shortcut)(x) : x) + conv2(silu(norm2(y)));
      return attention ? (*attention)(y) : y;
    }

    nn::GroupNorm norm1;
    nn::Conv2d conv1;
    nn::Linear time;
    nn::GroupNorm norm2;
    nn::Conv2d conv2;
    std::optional<nn::Conv2d> shortcut;
    std::optional<Attention> attention;
    WEFT_MEMBERS(norm1, conv1, time, norm2, conv2, shortcut, attention)
  };

  UNet() {
    std::int64_t width = kWidths[0];
    std::vector skips{width};
    for (std::size_t level = 0; level < kWidths.size(); ++level) {
      if (level > 0) {
        downsample.push_back(nn::Conv2d(width, width, 3, {.stride = 2, .padding = 1}));
        skips.push_back(width);
      }
      for (int i = 0; i < 2; ++i) {
        down.emplace_back(width, kWidths[level], level == kAttentionLevel);
        width = kWidths[level];
        skips.push_back(width);
      }
    }
    middle.emplace_back(width, width, true);
    middle.emplace_back(width, width, false);
    for (std::size_t level = kWidths.size(); level-- > 0;) {
      for (int i = 0; i < 3; ++i) {
        up.emplace_back(width + skips.back(), kWidths[level], level == kAttentionLevel);
        skips.pop_back();
        width = kWidths[level];
      }
      if (level > 0) upsample.push_back(nn::Conv2d(width, width, 3, {.padding = 1}));
    }
  }

  Tensor operator()(const Tensor& images, const Tensor& steps) const {
    constexpr std::int64_t kHalf = kWidths[0] / 2;
    const Tensor exponents = arange(kHalf, {.device = steps.device()}) * (-std::log(1e4) / kHalf);
    const Tensor angles = steps.unsqueeze(1) * exp(exponents);
    const Tensor embedding = time(cat({sin(angles), cos(angles)}, 1));

    std::vector skips{stem(images)};
    for (std::size_t i = 0; i < down.size(); ++i) {
      if (i > 0 && i % 2 == 0) skips.push_back(downsample[i / 2 - 1](skips.back()));
      skips.push_back(down[i](skips.back(), embedding));
    }
    Tensor x = skips.back();
    for (const Block& block : middle) x = block(x, embedding);
    for (std::size_t i = 0; i < up.size(); ++i) {
      if (i > 0 && i % 3 == 0) x = upsample[i / 3 - 1](interpolate(x, {.scale_factor = 2}));
      x = up[i](cat({x, skips.back()}, 1), embedding);
      skips.pop_back();
    }
    return head(x);
  }

  nn::Sequential time{nn::Linear(kWidths[0], kTimeWidth), nn::SiLU(),
                      nn::Linear(kTimeWidth, kTimeWidth), nn::SiLU()};
  nn::Conv2d stem{3, kWidths[0], 3, {.padding = 1}};
  std::vector<Block> down;
  std::vector<nn::Conv2d> downsample;
  std::vector<Block> middle;
  std::vector<Block> up;
  std::vector<nn::Conv2d> upsample;
  nn::Sequential head{nn::GroupNorm(32, kWidths[0]), nn::SiLU(),
                      nn::Conv2d(kWidths[0], 3, 3, {.padding = 1})};
  WEFT_MEMBERS(time, stem, down, downsample, middle, up, upsample, head)
};

}  // namespace weft::bench
