#include <weft/nn/conv.h>

#include "frontend/nn/construction.h"

namespace weft::nn {

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
               const ConvLayerOptions& layer)
    : options{layer.stride, layer.padding, layer.dilation, layer.groups} {
  check_count("Conv2d", "in_channels", in_channels, 1);
  check_count("Conv2d", "out_channels", out_channels, 1);
  check_count("Conv2d", "groups", layer.groups, 1);
  if (in_channels % layer.groups != 0 || out_channels % layer.groups != 0) {
    fail("Conv2d: groups={} must divide in_channels={} and out_channels={}", layer.groups,
         in_channels, out_channels);
  }
  if (kernel_size.empty() || kernel_size.size() > 2 || kernel_size[0] < 1 ||
      kernel_size.back() < 1) {
    fail("Conv2d: kernel_size must be one or two positive sizes, not {}", kernel_size);
  }
  const Shape shape{out_channels, in_channels / layer.groups, kernel_size[0], kernel_size.back()};
  const std::int64_t fan_in = shape.numel() / out_channels;
  // Both back ends convolve channels-last, so a step then has no weights to transpose.
  weight = initial_parameter(shape, fan_in, Layout::channels_last(4));
  if (layer.bias) bias = initial_bias(out_channels, fan_in);
}

Tensor Conv2d::operator()(const Tensor& input) const {
  return conv2d(input, weight, bias, options);
}

}  // namespace weft::nn
