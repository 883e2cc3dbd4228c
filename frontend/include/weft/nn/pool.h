// The pools, as modules. Each is a template over its function in weft/pool.h, with a name for each
// number of spatial dimensions: nn::MaxPool2d(3, {.stride = 2}).
#pragma once

#include <weft/module.h>
#include <weft/pool.h>

#include <cstdint>
#include <optional>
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

template <auto Pool, auto WithIndices>
struct MaxPoolNd : Module {
  explicit MaxPoolNd(const Sizes& kernel_size, const MaxPoolLayerOptions& layer = {})
      : options{kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode} {}
  Tensor operator()(const Tensor& input) const { return Pool(input, options); }
  /// As with PyTorch's `return_indices=True`.
  ValuesAndIndices with_indices(const Tensor& input) const { return WithIndices(input, options); }

  MaxPoolOptions options;
};
using MaxPool1d = MaxPoolNd<max_pool_1d, max_pool_1d_with_indices>;
using MaxPool2d = MaxPoolNd<max_pool_2d, max_pool_2d_with_indices>;
using MaxPool3d = MaxPoolNd<max_pool_3d, max_pool_3d_with_indices>;

/// AvgPoolOptions, less the kernel size.
struct AvgPoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  Sizes padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override = std::nullopt;
};

template <auto Pool>
struct AvgPoolNd : Module {
  explicit AvgPoolNd(const Sizes& kernel_size, const AvgPoolLayerOptions& layer = {})
      : options{kernel_size,
                layer.stride,
                layer.padding,
                layer.ceil_mode,
                layer.count_include_pad,
                layer.divisor_override} {}
  Tensor operator()(const Tensor& input) const { return Pool(input, options); }

  AvgPoolOptions options;
};
using AvgPool1d = AvgPoolNd<avg_pool_1d>;
using AvgPool2d = AvgPoolNd<avg_pool_2d>;
using AvgPool3d = AvgPoolNd<avg_pool_3d>;

template <auto Pool, auto WithIndices>
struct AdaptiveMaxPoolNd : Module {
  explicit AdaptiveMaxPoolNd(Sizes size) : output_size(std::move(size)) {}
  Tensor operator()(const Tensor& input) const { return Pool(input, output_size); }
  /// As with PyTorch's `return_indices=True`.
  ValuesAndIndices with_indices(const Tensor& input) const {
    return WithIndices(input, output_size);
  }

  Sizes output_size;
};
using AdaptiveMaxPool1d =
    AdaptiveMaxPoolNd<adaptive_max_pool_1d, adaptive_max_pool_1d_with_indices>;
using AdaptiveMaxPool2d =
    AdaptiveMaxPoolNd<adaptive_max_pool_2d, adaptive_max_pool_2d_with_indices>;
using AdaptiveMaxPool3d =
    AdaptiveMaxPoolNd<adaptive_max_pool_3d, adaptive_max_pool_3d_with_indices>;

template <auto Pool>
struct AdaptiveAvgPoolNd : Module {
  explicit AdaptiveAvgPoolNd(Sizes size) : output_size(std::move(size)) {}
  Tensor operator()(const Tensor& input) const { return Pool(input, output_size); }

  Sizes output_size;
};
using AdaptiveAvgPool1d = AdaptiveAvgPoolNd<adaptive_avg_pool_1d>;
using AdaptiveAvgPool2d = AdaptiveAvgPoolNd<adaptive_avg_pool_2d>;
using AdaptiveAvgPool3d = AdaptiveAvgPoolNd<adaptive_avg_pool_3d>;

/// The stride and padding of the pool that is undone.
struct MaxUnpoolLayerOptions {
  /// By default, the kernel size.
  Sizes stride = {};
  Sizes padding = 0;
};

template <auto Unpool>
struct MaxUnpoolNd : Module {
  explicit MaxUnpoolNd(const Sizes& kernel_size, const MaxUnpoolLayerOptions& layer = {})
      : options{kernel_size, layer.stride, layer.padding} {}
  /// `output_size` is as in MaxUnpoolOptions.
  Tensor operator()(const Tensor& input, const Tensor& indices,
                    const Shape& output_size = {}) const {
    MaxUnpoolOptions sized = options;
    if (!output_size.empty()) sized.output_size = output_size;
    return Unpool(input, indices, sized);
  }

  MaxUnpoolOptions options;
};
using MaxUnpool1d = MaxUnpoolNd<max_unpool_1d>;
using MaxUnpool2d = MaxUnpoolNd<max_unpool_2d>;
using MaxUnpool3d = MaxUnpoolNd<max_unpool_3d>;

/// TfPoolOptions, less the pool size.
struct TfPoolLayerOptions {
  /// By default, the pool size.
  Sizes strides = {};
  Padding padding = Padding::Valid;
  Sizes padding_before = 0;
  Sizes padding_after = 0;
  DataFormat data_format = DataFormat::ChannelsLast;
};

template <auto Pool>
struct TfPoolNd : Module {
  explicit TfPoolNd(const Sizes& pool_size, const TfPoolLayerOptions& layer = {})
      : options{pool_size,           layer.strides,    layer.padding, layer.padding_before,
                layer.padding_after, layer.data_format} {}
  Tensor operator()(const Tensor& input) const { return Pool(input, options); }

  TfPoolOptions options;
};
using TfMaxPool1d = TfPoolNd<tf_max_pool_1d>;
using TfMaxPool2d = TfPoolNd<tf_max_pool_2d>;
using TfMaxPool3d = TfPoolNd<tf_max_pool_3d>;
using TfAvgPool1d = TfPoolNd<tf_avg_pool_1d>;
using TfAvgPool2d = TfPoolNd<tf_avg_pool_2d>;
using TfAvgPool3d = TfPoolNd<tf_avg_pool_3d>;

}  // namespace weft::nn
