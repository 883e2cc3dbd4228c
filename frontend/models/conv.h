#pragma once

#include <weft/nn/conv.h>

#include <cmath>
#include <cstdint>

namespace weft::models {

// Keeps the size, stride aside, and starts from He et al.'s normal weights, by fan-out.
inline nn::Conv2d conv(std::int64_t in, std::int64_t out, std::int64_t kernel,
                       std::int64_t stride = 1, std::int64_t groups = 1) {
  nn::Conv2d layer(in, out, kernel,
                   {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false});
  layer.weight.detach().normal_(0, std::sqrt(2.0 / static_cast<double>(out * kernel * kernel)));
  return layer;
}

}  // namespace weft::models
