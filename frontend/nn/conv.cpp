#include <weft/manipulation.h>
#include <weft/nn/conv.h>

#include <algorithm>
#include <string>

#include "frontend/nn/construction.h"
#include "runtime/types/sizes.h"
#include "tracer/ir/shape_rules.h"

namespace weft::nn {
namespace {

template <typename Options>
using Convolve = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Options&);

constexpr Convolve<ConvOptions> kPlain[] = {conv1d, conv2d, conv3d};
constexpr Convolve<ConvTransposeOptions> kTransposed[] = {conv_transpose1d, conv_transpose2d,
                                                          conv_transpose3d};

// A layer, for checking its settings.
struct Kind {
  const char* family;
  std::size_t rank;

  std::string name() const { return format_text("{}{}d", family, rank); }

  // `sizes`, with an entry for each spatial dimension.
  Sizes each(const char* setting, Sizes sizes, std::int64_t least) const {
    constexpr std::int64_t kMost = ir::shape_rules::kMaxWindowSetting;
    if ((sizes.size() != 1 && sizes.size() != rank) || std::ranges::min(sizes) < least ||
        std::ranges::max(sizes) > kMost) {
      fail("{}: {} must be one size, or one for each spatial dimension, from {} to {}, not {}",
           name(), setting, least, kMost, sizes);
    }
    while (sizes.size() < rank) sizes.push_back(sizes[0]);
    return sizes;
  }

  void check_channels(std::int64_t in, std::int64_t out, std::int64_t groups) const {
    detail::check_at_least(name(), "in_channels", in, 1);
    detail::check_at_least(name(), "out_channels", out, 1);
    detail::check_at_least(name(), "groups", groups, 1);
    if (in % groups != 0 || out % groups != 0) {
      fail("{}: groups={} must divide in_channels={} and out_channels={}", name(), groups, in, out);
    }
  }

  Parameter initial_weight(Shape shape, const Sizes& kernel_size) const {
    for (const std::int64_t size : each("kernel_size", kernel_size, 1)) shape.push_back(size);
    if (const auto fault = fault_in_sizes(shape, DType::Float32)) fail("{}: {}", name(), *fault);
    // Both back ends convolve channels-last, so a step then has no weights to transpose.
    return initial_parameter(shape, shape.numel() / shape[0], Layout::channels_last(rank + 2));
  }

  // From the first cell of the kernel to its last, in each dimension.
  Sizes reach(const Tensor& weight, const Sizes& dilation) const {
    Sizes sizes = each("dilation", dilation, 1);
    for (std::size_t j = 0; j < rank; ++j) {
      sizes[j] *= weight.size(static_cast<std::int64_t>(j) + 2) - 1;
    }
    return sizes;
  }

  void check_input(const Tensor& input) const {
    const std::size_t given = input.shape().size();
    if (given != rank + 1 && given != rank + 2) {
      fail("{}: input must have {} dimensions, or {} without a batch, but is {}", name(), rank + 2,
           rank + 1, input.shape());
    }
  }
};

PadMode pad_mode(PaddingMode mode) {
  if (mode == PaddingMode::Reflect) return PadMode::Reflect;
  return mode == PaddingMode::Replicate ? PadMode::Replicate : PadMode::Circular;
}

}  // namespace

Conv::Conv(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
           const Sizes& kernel_size, const ConvLayerOptions& layer)
    : options{layer.stride, layer.padding, layer.dilation, layer.groups},
      padding_mode(layer.padding_mode),
      rank_(rank) {
  const Kind kind{"Conv", rank};
  kind.check_channels(in_channels, out_channels, layer.groups);
  if (layer.padding.is_same() && std::ranges::max(kind.each("stride", layer.stride, 1)) > 1) {
    fail(R"({}: padding "same" needs a stride of 1, not {})", kind.name(), layer.stride);
  }
  weight = kind.initial_weight({out_channels, in_channels / layer.groups}, kernel_size);
  if (layer.bias) bias = initial_bias(out_channels, weight.numel() / out_channels);
}

Tensor Conv::operator()(const Tensor& input) const {
  const auto convolve = kPlain[rank_ - 1];
  if (padding_mode == PaddingMode::Zeros)
    return hooked(input, convolve(input, weight, bias, options));
  const Kind kind{"Conv", rank_};
  kind.check_input(input);
  const bool same = options.padding.is_same();
  const Sizes sizes =
      same ? kind.reach(weight, options.dilation) : kind.each("padding", options.padding, 0);
  Sizes widths;
  for (std::size_t j = rank_; j-- > 0;) {
    widths.push_back(same ? sizes[j] / 2 : sizes[j]);
    widths.push_back(same ? sizes[j] - sizes[j] / 2 : sizes[j]);
  }
  return hooked(input, convolve(pad(input, widths, {.mode = pad_mode(padding_mode)}), weight, bias,
                                {options.stride, 0, options.dilation, options.groups}));
}

ConvTranspose::ConvTranspose(std::size_t rank, std::int64_t in_channels, std::int64_t out_channels,
                             const Sizes& kernel_size, const ConvTransposeLayerOptions& layer)
    : options{layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation},
      rank_(rank) {
  const Kind kind{"ConvTranspose", rank};
  kind.check_channels(in_channels, out_channels, layer.groups);
  weight = kind.initial_weight({in_channels, out_channels / layer.groups}, kernel_size);
  if (layer.bias) bias = initial_bias(out_channels, weight.numel() / in_channels);
}

Tensor ConvTranspose::operator()(const Tensor& input) const {
  return hooked(input, kTransposed[rank_ - 1](input, weight, bias, options));
}

Tensor ConvTranspose::operator()(const Tensor& input, const Shape& output_size) const {
  const Kind kind{"ConvTranspose", rank_};
  kind.check_input(input);
  const Shape shape = input.shape();
  if (output_size.size() != rank_ && output_size.size() != shape.size()) {
    fail("{}: output_size must be {} spatial sizes or a whole shape, not {}", kind.name(), rank_,
         output_size);
  }
  const Sizes stride = kind.each("stride", options.stride, 1);
  const Sizes padding = kind.each("padding", options.padding, 0);
  const Sizes reach = kind.reach(weight, options.dilation);
  ConvTransposeOptions sized = options;
  sized.output_padding = {};
  for (std::size_t j = 0; j < rank_; ++j) {
    const std::int64_t size = shape[shape.size() - rank_ + j];
    const std::int64_t wanted = output_size[output_size.size() - rank_ + j];
    const std::int64_t least = (size - 1) * stride[j] + reach[j] + 1 - 2 * padding[j];
    if (wanted < least || wanted >= least + stride[j]) {
      fail("{}: for input {}, output_size {} must be from {} to {} in spatial dimension {}",
           kind.name(), shape, output_size, least, least + stride[j] - 1, j);
    }
    sized.output_padding.push_back(wanted - least);
  }
  return hooked(input, kTransposed[rank_ - 1](input, weight, bias, sized));
}

}  // namespace weft::nn
