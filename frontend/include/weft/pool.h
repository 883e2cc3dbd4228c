/// @file
/// Pools over 1, 2 or 3 spatial dimensions. The batch dimension is optional.
#pragma once

#include <weft/sizes.h>
#include <weft/tensor.h>
#include <weft/values_and_indices.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace weft {

/// For max_pool_1d(), max_pool_2d() and max_pool_3d().
struct MaxPoolOptions {
  /// Required.
  Sizes kernel_size = {};
  /// By default, `kernel_size`.
  Sizes stride = {};
  /// On both sides, and at most half of `kernel_size`. It never wins.
  Sizes padding = 0;
  /// The step between a window's cells.
  Sizes dilation = 1;
  /// Keeps a last window that runs past the end, if it starts within the input.
  bool ceil_mode = false;
};

/// For avg_pool_1d(), avg_pool_2d() and avg_pool_3d().
struct AvgPoolOptions {
  /// Required.
  Sizes kernel_size = {};
  /// By default, `kernel_size`.
  Sizes stride = {};
  /// Zeros on both sides, at most half of `kernel_size`.
  Sizes padding = 0;
  /// Keeps a last window that runs past the end, if it starts within the input.
  bool ceil_mode = false;
  /// Whether padding counts towards a window's size.
  bool count_include_pad = true;
  /// Divides each sum by this, in place of the window's size.
  std::optional<std::int64_t> divisor_override = std::nullopt;
};

/// For max_unpool_1d(), max_unpool_2d() and max_unpool_3d().
struct MaxUnpoolOptions {
  /// Required. This and the next two are the pool's.
  Sizes kernel_size = {};
  /// By default, `kernel_size`.
  Sizes stride = {};
  /// On both sides.
  Sizes padding = 0;
  /// The shape of the pool's input, or its spatial sizes. By default, just what the windows span.
  Shape output_size = {};
};

/// @name PyTorch's pools
/// `input` is [N, C, spatial...]. Sizes, strides and paddings must be below 2^31.
///
/// - In a max pool, a tie goes to the first element. NaN wins, and the last NaN gives the index.
///   The gradient goes where the index points.
/// - An average never counts the cells that `ceil_mode` adds.
/// - Adaptive bin i of n covers the elements from `floor(i * size / n)` up to
///   `ceil((i + 1) * size / n)`.
/// - A max pool takes every dtype but bool. An average pool takes floating-point types, and int64,
///   which it truncates. The adaptive pools and the unpools take floating-point types.
/// @{
Tensor max_pool_1d(const Tensor& input, const MaxPoolOptions& options);
Tensor max_pool_2d(const Tensor& input, const MaxPoolOptions& options);
Tensor max_pool_3d(const Tensor& input, const MaxPoolOptions& options);
/// Also gives each maximum's row-major index among the spatial dimensions.
ValuesAndIndices max_pool_1d_with_indices(const Tensor& input, const MaxPoolOptions& options);
ValuesAndIndices max_pool_2d_with_indices(const Tensor& input, const MaxPoolOptions& options);
ValuesAndIndices max_pool_3d_with_indices(const Tensor& input, const MaxPoolOptions& options);
Tensor avg_pool_1d(const Tensor& input, const AvgPoolOptions& options);
Tensor avg_pool_2d(const Tensor& input, const AvgPoolOptions& options);
Tensor avg_pool_3d(const Tensor& input, const AvgPoolOptions& options);
/// Chooses the windows so that the spatial dimensions come to `output_size`.
Tensor adaptive_avg_pool_1d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_avg_pool_2d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_avg_pool_3d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_max_pool_1d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_max_pool_2d(const Tensor& input, const Sizes& output_size);
Tensor adaptive_max_pool_3d(const Tensor& input, const Sizes& output_size);
ValuesAndIndices adaptive_max_pool_1d_with_indices(const Tensor& input, const Sizes& output_size);
ValuesAndIndices adaptive_max_pool_2d_with_indices(const Tensor& input, const Sizes& output_size);
ValuesAndIndices adaptive_max_pool_3d_with_indices(const Tensor& input, const Sizes& output_size);
/// Puts the results of a max pool back at its `indices`, among zeros. Where indices repeat, the
/// last value is kept and each gets the gradient. An index that is out of range is an error.
Tensor max_unpool_1d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options);
Tensor max_unpool_2d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options);
Tensor max_unpool_3d(const Tensor& input, const Tensor& indices, const MaxUnpoolOptions& options);
/// @}

/// How TensorFlow's pools pad.
enum class Padding : std::uint8_t {
  /// None.
  Valid,
  /// Enough for ceil(size / stride) outputs; an odd cell goes after.
  Same,
  /// Likewise, but an odd cell goes before.
  SameLower,
  /// As `padding_before` and `padding_after` say.
  Explicit,
};

/// The order of the dimensions, for TensorFlow's pools.
enum class DataFormat : std::uint8_t {
  /// [N, spatial..., C].
  ChannelsLast,
  /// [N, C, spatial...].
  ChannelsFirst,
};

/// For tf_max_pool_2d(), tf_avg_pool_2d() and their kin.
struct TfPoolOptions {
  /// Required.
  Sizes pool_size = {};
  /// By default, `pool_size`.
  Sizes strides = {};
  /// How much is added to the input.
  Padding padding = Padding::Valid;
  /// With Padding::Explicit. Each is less than `pool_size`.
  Sizes padding_before = 0;
  /// Likewise.
  Sizes padding_after = 0;
  /// Where the channels are.
  DataFormat data_format = DataFormat::ChannelsLast;
};

/// @name TensorFlow's pools
/// An average never counts padding. In a maximum, NaN wins and a tie goes to the first element. A
/// window that is larger than the padded input is an error. docs/internals/parity.md lists where
/// TensorFlow's own kernels differ.
/// @{
Tensor tf_max_pool_1d(const Tensor& input, const TfPoolOptions& options);
Tensor tf_max_pool_2d(const Tensor& input, const TfPoolOptions& options);
Tensor tf_max_pool_3d(const Tensor& input, const TfPoolOptions& options);
Tensor tf_avg_pool_1d(const Tensor& input, const TfPoolOptions& options);
Tensor tf_avg_pool_2d(const Tensor& input, const TfPoolOptions& options);
Tensor tf_avg_pool_3d(const Tensor& input, const TfPoolOptions& options);
/// @}

}  // namespace weft
#pragma GCC visibility pop
