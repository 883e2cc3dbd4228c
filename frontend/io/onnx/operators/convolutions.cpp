#include <weft/activations.h>
#include <weft/conv.h>
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <algorithm>
#include <functional>
#include <string_view>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"
#include "frontend/io/onnx/operators/window.h"

namespace weft::io::onnx {
namespace {

void check_spatial_rank(const Window& window) {
  if (window.rank() > 3) fail("Weft convolves over at most 3 dimensions, not {}", window.rank());
}

Results convolve_transposed(const Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  Window window(call, spatial_sizes(weight.shape()));
  check_spatial_rank(window);
  const std::size_t rank = window.rank();
  const Ints sizes = spatial_sizes(x.shape());
  const Ints extra = call.ints("output_padding", Ints(rank));
  const Ints asked = call.ints("output_shape");
  if (sizes.size() != rank || extra.size() != rank || (!asked.empty() && asked.size() < rank)) {
    fail("the input {} or an attribute does not fit the weight {}", x.shape(), weight.shape());
  }
  checked_list("output_padding", extra, rank, 0);
  if (!asked.empty()) {
    checked_list("output_shape", {asked.end() - std::ssize(sizes), asked.end()}, rank, 0);
  }
  const std::string_view mode =
      call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  // What is to be added at each end of the whole result.
  Ints before(rank);
  Ints after(rank);
  Ints common(rank);
  for (std::size_t i = 0; i < rank; ++i) {
    if (!asked.empty() || mode.starts_with("SAME")) {
      const std::int64_t whole = window.strides[i] * (sizes[i] - 1) + window.extent(i) + extra[i];
      const std::int64_t cut =
          whole - (asked.empty() ? sizes[i] * window.strides[i] : asked[asked.size() - rank + i]);
      window.before[i] = cut < 0 ? 0 : mode == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
      window.after[i] = cut - window.before[i];
    }
    common[i] = std::clamp<std::int64_t>(window.after[i] - extra[i], 0, window.before[i]);
    before[i] = common[i] - window.before[i];
    after[i] = common[i] - window.after[i] + extra[i];
  }
  ConvTransposeOptions options{.stride = window.strides,
                               .padding = common,
                               .groups = call.integer("group", 1),
                               .dilation = window.dilations};
  const bool is_plain =
      window.before == window.after && std::ranges::equal(extra, window.strides, std::less());
  if (is_plain) {
    options.padding = window.before;
    options.output_padding = extra;
  }
  const Tensor bias = is_plain ? call.optional(2) : Tensor();
  const Tensor y = rank == 1   ? conv_transpose1d(x, weight, bias, options)
                   : rank == 2 ? conv_transpose2d(x, weight, bias, options)
                               : conv_transpose3d(x, weight, bias, options);
  if (is_plain) return y;
  Ints channels(rank + 1, 1);
  channels[0] = -1;
  const Tensor resized = pad_spatially(y, before, after);
  return call.has(2) ? resized + call[2].reshape(channels) : resized;
}

// Adds each column to the block of the image that it stands for.
Results columns_to_image(const Call& call) {
  const Tensor columns = call[0];
  const Ints image = call.ints(1);
  const Window window(call, call.ints(2));
  if (image.size() != window.rank()) fail("the image and the block differ in rank");
  checked_list("the image's shape", image, window.rank(), 0);
  Ints padded(image.size());
  // [elements of a block, blocks]: their positions in the padded image.
  Tensor index = zeros({1, 1}, call.options());
  for (std::size_t i = 0; i < image.size(); ++i) {
    padded[i] = image[i] + window.before[i] + window.after[i];
    const Tensor starts =
        arange(0, padded[i] - window.extent(i) + 1, window.strides[i], call.options());
    const Tensor offsets = arange(window.kernel[i], call.options()) * window.dilations[i];
    const Tensor outer = index.unsqueeze(1).unsqueeze(3) * padded[i];
    index = (outer + offsets.reshape({-1, 1, 1}) + starts).flatten(2).flatten(0, 1);
  }
  const Tensor blocks = columns.unflatten(1, {-1, index.size(0)}).flatten(2);
  const Tensor blank =
      blocks.new_zeros({blocks.size(0), blocks.size(1), valid_shape(padded).numel()});
  Tensor y = index_add(blank, 2, index.flatten(), blocks).unflatten(2, padded);
  for (std::size_t i = 0; i < image.size(); ++i)
    y = y.narrow(static_cast<std::int64_t>(i) + 2, window.before[i], image[i]);
  return y;
}

Results convolve_causally(const Call& call) {
  const Tensor x = call[0];
  const Tensor weight = call[1];
  const std::int64_t dilation = checked_list("dilation", {call.integer("dilation", 1)}, 1, 1)[0];
  const std::int64_t history = (weight.size(2) - 1) * dilation;
  const Tensor whole = call.has(3) ? cat({call[3], x}, 2) : pad(x, {history, 0});
  const Tensor y = x.size(2) == 0 ? x
                                  : conv1d(whole, weight, call.optional(2),
                                           {.dilation = dilation, .groups = x.size(1)});
  const bool is_linear = call.choice("activation", {"none", "silu", "swish"}) == "none";
  return Values{is_linear ? y : silu(y), whole.narrow(2, x.size(2), history)};
}

}  // namespace

Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  Window window(call, spatial_sizes(weight.shape()));
  check_spatial_rank(window);
  window.pad_automatically(call, input.shape());
  const bool is_symmetric = window.before == window.after;
  const Tensor x = is_symmetric ? input : pad_spatially(input, window.before, window.after);
  const ConvOptions options{.stride = window.strides,
                            .padding = is_symmetric ? Sizes(window.before) : Sizes(0),
                            .dilation = window.dilations,
                            .groups = call.integer("group", 1)};
  return window.rank() == 1   ? conv1d(x, weight, bias, options)
         : window.rank() == 2 ? conv2d(x, weight, bias, options)
                              : conv3d(x, weight, bias, options);
}

Operators convolution_operators() {
  return {
      {"Conv", [](const Call& c) { return convolve(c, c[0], c[1], c.optional(2)); }},
      {"ConvTranspose", convolve_transposed},
      {"Col2Im", columns_to_image, {1}},
      {"CausalConvWithState", convolve_causally},
  };
}

}  // namespace weft::io::onnx
