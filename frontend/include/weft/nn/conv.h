// The convolutions, as modules.
#pragma once

#include <weft/conv.h>
#include <weft/module.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::nn {

/// What a convolution reads outside its input. The last three are those of pad().
enum class PaddingMode : std::uint8_t { Zeros, Reflect, Replicate, Circular };

struct ConvLayerOptions {
  Sizes stride = 1;
  ConvPadding padding = 0;
  Sizes dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PaddingMode padding_mode = PaddingMode::Zeros;
};

/// What Conv1d, Conv2d and Conv3d share.
struct Conv : Module {
  Tensor operator()(const Tensor& input) const;

  ConvOptions options;
  PaddingMode padding_mode;
  /// [out_channels, in_channels / groups, kernel...].
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)

 protected:
  Conv(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
       const Sizes& kernel_size, const ConvLayerOptions& layer);

 private:
  std::size_t rank_;
};

template <std::size_t Rank>
  requires(Rank >= 1 && Rank <= 3)
struct ConvNd : Conv {
  ConvNd(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
         const ConvLayerOptions& layer = {})
      : Conv(Rank, in_channels, out_channels, kernel_size, layer) {}
};
using Conv1d = ConvNd<1>;
using Conv2d = ConvNd<2>;
using Conv3d = ConvNd<3>;

struct ConvTransposeLayerOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  Sizes dilation = 1;
};

/// What ConvTranspose1d, ConvTranspose2d and ConvTranspose3d share.
struct ConvTranspose : Module {
  Tensor operator()(const Tensor& input) const;
  /// Chooses the output padding that gives `output_size`: a whole shape, or its spatial sizes.
  Tensor operator()(const Tensor& input, const Shape& output_size) const;

  ConvTransposeOptions options;
  /// [in_channels, out_channels / groups, kernel...].
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)

 protected:
  ConvTranspose(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
                const Sizes& kernel_size, const ConvTransposeLayerOptions& layer);

 private:
  std::size_t rank_;
};

template <std::size_t Rank>
  requires(Rank >= 1 && Rank <= 3)
struct ConvTransposeNd : ConvTranspose {
  ConvTransposeNd(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
                  const ConvTransposeLayerOptions& layer = {})
      : ConvTranspose(Rank, in_channels, out_channels, kernel_size, layer) {}
};
using ConvTranspose1d = ConvTransposeNd<1>;
using ConvTranspose2d = ConvTransposeNd<2>;
using ConvTranspose3d = ConvTransposeNd<3>;

/// UnfoldOptions, less the kernel size.
struct UnfoldLayerOptions {
  Sizes dilation = 1;
  Sizes padding = 0;
  Sizes stride = 1;
};

struct Unfold : Module {
  explicit Unfold(const Sizes& kernel_size, const UnfoldLayerOptions& layer = {})
      : options{kernel_size, layer.dilation, layer.padding, layer.stride} {}
  Tensor operator()(const Tensor& input) const { return unfold(input, options); }

  UnfoldOptions options;
};

struct Fold : Module {
  Fold(Sizes size, const Sizes& kernel_size, const UnfoldLayerOptions& layer = {})
      : output_size(std::move(size)),
        options{kernel_size, layer.dilation, layer.padding, layer.stride} {}
  Tensor operator()(const Tensor& input) const { return fold(input, output_size, options); }

  Sizes output_size;
  UnfoldOptions options;
};

}  // namespace weft::nn
