/// @file
/// Resizing signals, images and volumes.
#pragma once

#include <weft/sizes.h>
#include <weft/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// The filters of interpolate().
enum class InterpolationMode : std::uint8_t {
  /// Result i is element floor(i / scale), as in OpenCV.
  Nearest,
  /// The element whose centre is nearest to the result's, as in Pillow.
  NearestExact,
  /// For one spatial dimension.
  Linear,
  /// For two.
  Bilinear,
  /// For two. It can overshoot the input's range.
  Bicubic,
  /// For three.
  Trilinear,
  /// For two, with `antialias`.
  Lanczos,
  /// An adaptive average pool.
  Area,
};

/// A factor for each spatial dimension, as in `{2, 0.5}`, or one for all of them, as in `2`.
struct ScaleFactors {
  /// None.
  ScaleFactors() = default;
  ScaleFactors(double factor) : values{factor} {}
  ScaleFactors(std::initializer_list<double> factors) : values(factors) {}
  ScaleFactors(std::vector<double> factors) : values(std::move(factors)) {}

  /// Empty for none.
  std::vector<double> values;
};

/// For interpolate() and nn::Upsample.
struct InterpolateOptions {
  /// The result's spatial sizes. Give either this or `scale_factor`.
  Sizes size = {};
  /// Multiplies the input's spatial sizes, which are then rounded down.
  ScaleFactors scale_factor = {};
  /// The filter.
  InterpolationMode mode = InterpolationMode::Nearest;
  /// Lines up the centres of the corner elements, and not their outer edges. From Linear to
  /// Trilinear only.
  bool align_corners = false;
  /// Places the results by the rounded sizes, and not by `scale_factor` itself.
  bool recompute_scale_factor = false;
  /// When shrinking, widens the filter so that every input counts, as in Pillow. For Bilinear,
  /// Bicubic and Lanczos.
  bool antialias = false;
};

/// Resizes `input`, which is [N, C] and then 1, 2 or 3 spatial dimensions. The nearest modes take
/// every dtype, Area takes floating-point types, and the other modes take those and uint8.
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

}  // namespace weft
#pragma GCC visibility pop
