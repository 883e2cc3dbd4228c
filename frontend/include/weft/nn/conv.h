// The convolutions, as modules.
#pragma once

#include <weft/conv.h>
#include <weft/module.h>

#include <cstdint>

namespace weft::nn {

struct ConvLayerOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

struct Conv2d : Module {
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
         const ConvLayerOptions& layer = {});
  Tensor operator()(const Tensor& input) const;

  ConvOptions options;
  /// [out_channels, in_channels / groups, height, width].
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

}  // namespace weft::nn
