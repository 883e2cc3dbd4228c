/// @file
/// The pools, as modules. Each is a template over its function in weft/pool.h, with a name for each
/// number of spatial dimensions: `nn::MaxPool2d(3, {.stride = 2})`. Use those names, since the
/// templates' parameters may change.
#pragma once

#include <weft/nn/hooks.h>
#include <weft/pool.h>

#include <cstdint>
#include <optional>
#include <utility>

#pragma GCC visibility push(default)
namespace weft::nn {

/// MaxPoolOptions, less the kernel size.
struct MaxPoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  /// On both sides.
  Sizes padding = 0;
  /// The step between a window's cells.
  Sizes dilation = 1;
  /// Keeps a last window that runs past the end, if it starts within the input.
  bool ceil_mode = false;
};

/// The maximum of each window.
template <auto Pool, auto WithIndices>
struct MaxPoolNd : Hookable {
  explicit MaxPoolNd(const Sizes& kernel_size, const MaxPoolLayerOptions& layer = {})
      : options{kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode} {}
  Tensor operator()(const Tensor& input) const { return hooked(input, Pool(input, options)); }
  /// As with PyTorch's `return_indices=True`.
  ValuesAndIndices with_indices(const Tensor& input) const { return WithIndices(input, options); }

  /// As they were given.
  MaxPoolOptions options;
};
/// max_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using MaxPool1d = MaxPoolNd<max_pool_1d, max_pool_1d_with_indices>;
using MaxPool2d = MaxPoolNd<max_pool_2d, max_pool_2d_with_indices>;
using MaxPool3d = MaxPoolNd<max_pool_3d, max_pool_3d_with_indices>;

/// AvgPoolOptions, less the kernel size.
struct AvgPoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  /// On both sides.
  Sizes padding = 0;
  /// Keeps a last window that runs past the end, if it starts within the input.
  bool ceil_mode = false;
  /// Whether padding counts towards a window's size.
  bool count_include_pad = true;
  /// Divides each sum, in place of the window's size.
  std::optional<std::int64_t> divisor_override = std::nullopt;
};

/// The mean of each window.
template <auto Pool>
struct AvgPoolNd : Hookable {
  explicit AvgPoolNd(const Sizes& kernel_size, const AvgPoolLayerOptions& layer = {})
      : options{kernel_size,
                layer.stride,
                layer.padding,
                layer.ceil_mode,
                layer.count_include_pad,
                layer.divisor_override} {}
  Tensor operator()(const Tensor& input) const { return hooked(input, Pool(input, options)); }

  /// As they were given.
  AvgPoolOptions options;
};
/// avg_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using AvgPool1d = AvgPoolNd<avg_pool_1d>;
using AvgPool2d = AvgPoolNd<avg_pool_2d>;
using AvgPool3d = AvgPoolNd<avg_pool_3d>;

/// The maximum of each window, with windows that give a fixed size.
template <auto Pool, auto WithIndices>
struct AdaptiveMaxPoolNd : Hookable {
  explicit AdaptiveMaxPoolNd(Sizes size) : output_size(std::move(size)) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, Pool(input, output_size)); }
  /// As with PyTorch's `return_indices=True`.
  ValuesAndIndices with_indices(const Tensor& input) const {
    return WithIndices(input, output_size);
  }

  /// The result's spatial sizes.
  Sizes output_size;
};
/// adaptive_max_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using AdaptiveMaxPool1d =
    AdaptiveMaxPoolNd<adaptive_max_pool_1d, adaptive_max_pool_1d_with_indices>;
using AdaptiveMaxPool2d =
    AdaptiveMaxPoolNd<adaptive_max_pool_2d, adaptive_max_pool_2d_with_indices>;
using AdaptiveMaxPool3d =
    AdaptiveMaxPoolNd<adaptive_max_pool_3d, adaptive_max_pool_3d_with_indices>;

/// The mean of each window, with windows that give a fixed size.
template <auto Pool>
struct AdaptiveAvgPoolNd : Hookable {
  explicit AdaptiveAvgPoolNd(Sizes size) : output_size(std::move(size)) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, Pool(input, output_size)); }

  /// The result's spatial sizes.
  Sizes output_size;
};
/// adaptive_avg_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using AdaptiveAvgPool1d = AdaptiveAvgPoolNd<adaptive_avg_pool_1d>;
using AdaptiveAvgPool2d = AdaptiveAvgPoolNd<adaptive_avg_pool_2d>;
using AdaptiveAvgPool3d = AdaptiveAvgPoolNd<adaptive_avg_pool_3d>;

/// The stride and padding of the pool that is undone.
struct MaxUnpoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  /// On both sides.
  Sizes padding = 0;
};

/// Puts maxima back where a pool found them.
template <auto Unpool>
struct MaxUnpoolNd : Hookable {
  explicit MaxUnpoolNd(const Sizes& kernel_size, const MaxUnpoolLayerOptions& layer = {})
      : options{kernel_size, layer.stride, layer.padding} {}
  /// `output_size` is as in MaxUnpoolOptions.
  Tensor operator()(const Tensor& input, const Tensor& indices,
                    const Shape& output_size = {}) const {
    MaxUnpoolOptions sized = options;
    if (!output_size.empty()) sized.output_size = output_size;
    return hooked(input, Unpool(input, indices, sized));
  }

  /// As they were given.
  MaxUnpoolOptions options;
};
/// max_unpool_1d() as a module, and likewise for 2 and 3 dimensions.
using MaxUnpool1d = MaxUnpoolNd<max_unpool_1d>;
using MaxUnpool2d = MaxUnpoolNd<max_unpool_2d>;
using MaxUnpool3d = MaxUnpoolNd<max_unpool_3d>;

/// TfPoolOptions, less the pool size.
struct TfPoolLayerOptions {
  /// By default, the pool size.
  Sizes strides = {};
  /// How much is added to the input.
  Padding padding = Padding::Valid;
  /// With Padding::Explicit.
  Sizes padding_before = 0;
  /// Likewise.
  Sizes padding_after = 0;
  /// Where the channels are.
  DataFormat data_format = DataFormat::ChannelsLast;
};

/// A pool with TensorFlow's padding.
template <auto Pool>
struct TfPoolNd : Hookable {
  explicit TfPoolNd(const Sizes& pool_size, const TfPoolLayerOptions& layer = {})
      : options{pool_size,           layer.strides,    layer.padding, layer.padding_before,
                layer.padding_after, layer.data_format} {}
  Tensor operator()(const Tensor& input) const { return hooked(input, Pool(input, options)); }

  /// As they were given.
  TfPoolOptions options;
};
/// tf_max_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using TfMaxPool1d = TfPoolNd<tf_max_pool_1d>;
using TfMaxPool2d = TfPoolNd<tf_max_pool_2d>;
using TfMaxPool3d = TfPoolNd<tf_max_pool_3d>;
/// tf_avg_pool_1d() as a module, and likewise for 2 and 3 dimensions.
using TfAvgPool1d = TfPoolNd<tf_avg_pool_1d>;
using TfAvgPool2d = TfPoolNd<tf_avg_pool_2d>;
using TfAvgPool3d = TfPoolNd<tf_avg_pool_3d>;

}  // namespace weft::nn
#pragma GCC visibility pop
