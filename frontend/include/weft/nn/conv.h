/// @file
/// The convolutions, as modules.
#pragma once

#include <weft/conv.h>
#include <weft/nn/hooks.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#pragma GCC visibility push(default)
namespace weft::nn {

/// What a convolution reads outside its input. The last three are those of pad().
enum class PaddingMode : std::uint8_t { Zeros, Reflect, Replicate, Circular };

/// For Conv1d, Conv2d and Conv3d.
struct ConvLayerOptions {
  /// The step from one window to the next.
  Sizes stride = 1;
  /// Added to the input.
  ConvPadding padding = 0;
  /// The step between a window's cells.
  Sizes dilation = 1;
  /// The channels form this many groups, which do not mix.
  std::int64_t groups = 1;
  /// Whether there is a bias.
  bool bias = true;
  /// What the padding holds.
  PaddingMode padding_mode = PaddingMode::Zeros;
};

/// What Conv1d, Conv2d and Conv3d share.
struct Conv : Hookable {
  Tensor operator()(const Tensor& input) const;

  /// As they were given.
  ConvOptions options;
  /// What the padding holds.
  PaddingMode padding_mode;
  /// [out_channels, in_channels / groups, kernel...].
  Parameter weight;
  /// [out_channels], or undefined.
  Parameter bias;
  WEFT_MEMBERS(weight, bias)

 protected:
  Conv(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
       const Sizes& kernel_size, const ConvLayerOptions& layer);

 private:
  std::size_t rank_;
};

/// A convolution over `Rank` spatial dimensions, with a weight and a bias that are learned.
template <std::size_t Rank>
  requires(Rank >= 1 && Rank <= 3)
struct ConvNd : Conv {
  ConvNd(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
         const ConvLayerOptions& layer = {})
      : Conv(Rank, in_channels, out_channels, kernel_size, layer) {}
};
/// conv1d() as a module, and likewise for 2 and 3 dimensions.
using Conv1d = ConvNd<1>;
using Conv2d = ConvNd<2>;
using Conv3d = ConvNd<3>;

/// For ConvTranspose1d, ConvTranspose2d and ConvTranspose3d.
struct ConvTransposeLayerOptions {
  /// As ConvTransposeOptions::stride.
  Sizes stride = 1;
  /// Taken off both sides of the result.
  Sizes padding = 0;
  /// Added to the result's end.
  Sizes output_padding = 0;
  /// The channels form this many groups, which do not mix.
  std::int64_t groups = 1;
  /// Whether there is a bias.
  bool bias = true;
  /// The step between a window's cells.
  Sizes dilation = 1;
};

/// What ConvTranspose1d, ConvTranspose2d and ConvTranspose3d share.
struct ConvTranspose : Hookable {
  Tensor operator()(const Tensor& input) const;
  /// Chooses the output padding that gives `output_size`: a whole shape, or its spatial sizes.
  Tensor operator()(const Tensor& input, const Shape& output_size) const;

  /// As they were given.
  ConvTransposeOptions options;
  /// [in_channels, out_channels / groups, kernel...].
  Parameter weight;
  /// [out_channels], or undefined.
  Parameter bias;
  WEFT_MEMBERS(weight, bias)

 protected:
  ConvTranspose(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
                const Sizes& kernel_size, const ConvTransposeLayerOptions& layer);

 private:
  std::size_t rank_;
};

/// A transposed convolution over `Rank` spatial dimensions.
template <std::size_t Rank>
  requires(Rank >= 1 && Rank <= 3)
struct ConvTransposeNd : ConvTranspose {
  ConvTransposeNd(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
                  const ConvTransposeLayerOptions& layer = {})
      : ConvTranspose(Rank, in_channels, out_channels, kernel_size, layer) {}
};
/// conv_transpose1d() as a module, and likewise for 2 and 3 dimensions.
using ConvTranspose1d = ConvTransposeNd<1>;
using ConvTranspose2d = ConvTransposeNd<2>;
using ConvTranspose3d = ConvTransposeNd<3>;

/// UnfoldOptions, less the kernel size.
struct UnfoldLayerOptions {
  /// The step between a window's cells.
  Sizes dilation = 1;
  /// Added to the input.
  Sizes padding = 0;
  /// The step from one window to the next.
  Sizes stride = 1;
};

/// unfold(), as a module.
struct Unfold : Hookable {
  explicit Unfold(const Sizes& kernel_size, const UnfoldLayerOptions& layer = {})
      : options{kernel_size, layer.dilation, layer.padding, layer.stride} {}
  Tensor operator()(const Tensor& input) const { return hooked(input, unfold(input, options)); }

  /// As they were given.
  UnfoldOptions options;
};

/// fold(), as a module.
struct Fold : Hookable {
  Fold(Sizes size, const Sizes& kernel_size, const UnfoldLayerOptions& layer = {})
      : output_size(std::move(size)),
        options{kernel_size, layer.dilation, layer.padding, layer.stride} {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, fold(input, output_size, options));
  }

  /// The result's height and width.
  Sizes output_size;
  /// As they were given.
  UnfoldOptions options;
};

}  // namespace weft::nn
#pragma GCC visibility pop
