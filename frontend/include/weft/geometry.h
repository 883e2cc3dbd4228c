/// @file
/// Points, and images that are sampled at them.
#pragma once

#include <weft/tensor.h>
#include <cstdint>

#pragma GCC visibility push(default)
namespace weft {

/// The cross product of the vectors along `dim`, which has size 3. The other dimensions broadcast.
Tensor cross(const Tensor& input, const Tensor& other, std::int64_t dim = -1);

/// The `p`-norm distance from each row of `x1` [..., P, M] to each of `x2` [..., R, M], as [..., P,
/// R]. Its gradient is 0 where two points coincide.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);

/// The filters of grid_sample(). Bilinear is trilinear for a volume.
enum class GridMode : std::uint8_t { Bilinear, Nearest, Bicubic };
/// What grid_sample() finds outside the input.
enum class GridPadding : std::uint8_t { Zeros, Border, Reflection };

/// For grid_sample().
struct GridSampleOptions {
  /// The filter.
  GridMode mode = GridMode::Bilinear;
  /// For points outside the input.
  GridPadding padding_mode = GridPadding::Zeros;
  /// Whether -1 and 1 are the centres of the corner elements, and not their outer edges.
  bool align_corners = false;
};

/// Samples images [N, C, H, W] at the points `grid` [N, H', W', 2], which are (x, y) from -1 to 1.
/// Volumes have one more dimension and coordinate.
Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

/// For affine_grid().
struct AffineGridOptions {
  /// As for grid_sample().
  bool align_corners = false;
};

/// The grid with which grid_sample() gives a result of `size`, for the affine maps `theta`, which
/// are [N, 2, 3] or [N, 3, 4].
Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
