// The pools, as modules.
#pragma once

#include <weft/module.h>
#include <weft/pool.h>

#include <utility>

namespace weft::nn {

/// MaxPoolOptions, less the kernel size.
struct MaxPoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  Sizes padding = 0;
  Sizes dilation = 1;
  bool ceil_mode = false;
};

struct MaxPool2d : Module {
  explicit MaxPool2d(const Sizes& kernel_size, const MaxPoolLayerOptions& layer = {})
      : options{kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode} {}
  Tensor operator()(const Tensor& input) const { return max_pool_2d(input, options); }

  MaxPoolOptions options;
};

struct AdaptiveAvgPool2d : Module {
  explicit AdaptiveAvgPool2d(Sizes size) : output_size(std::move(size)) {}
  Tensor operator()(const Tensor& input) const { return adaptive_avg_pool_2d(input, output_size); }

  Sizes output_size;
};

}  // namespace weft::nn
