// Convolutions over 1, 2 or 3 spatial dimensions.
#pragma once

#include <weft/sizes.h>
#include <weft/tensor.h>

#include <cstdint>

namespace weft {

struct ConvOptions {
  Sizes stride = 1;
  /// Zeros, on both sides.
  Sizes padding = 0;
  Sizes dilation = 1;
  std::int64_t groups = 1;
};

/// @name Convolution
/// `input` is [N, C, spatial...] or [C, spatial...], `weight` is [K, C / groups, kernel...], and
/// `bias` is [K].
/// @{
Tensor conv1d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const ConvOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options = {});
/// @}

}  // namespace weft
