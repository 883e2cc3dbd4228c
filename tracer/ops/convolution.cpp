// Convolutions, plain and transposed, and an image's windows as columns.
#include <algorithm>

#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"
#include "tracer/ops/linear.h"

namespace weft::ir::ops {
namespace {

// What both kinds of convolution take, checked as far as they agree.
struct ConvolutionOperands {
  Value x;  // With a batch dimension.
  Value weight;
  Dims dims;  // The spatial ones.
  Dims stride;
  Dims dilation;
  std::int64_t groups;

  // From the kernel's first cell to its last.
  Size reach(std::size_t j) const { return dilation[j] * (weight.shape()[dims[j]] - 1); }
};

ConvolutionOperands checked_operands(const Call& call, std::size_t rank) {
  call.real("input");
  const Value input = factor(call, "input");
  const Extents w = call.typed_like("input", "weight").shape();
  if (w.size() != rank + 2) call.refuse("weight must have {} dimensions, but is {}", rank + 2, w);
  const Value x = has_batch(call, rank) ? input : unsqueeze(input, {0});
  const auto groups = call.get<std::int64_t>("groups");
  if (groups < 1 || w[0] % groups != 0) {
    call.refuse("groups={} must be positive and divide the {} filters of weight {}", groups, w[0],
                w);
  }
  const Dims dims = dim_range(2, rank + 2);
  if (count_over(w, dims) == 0) call.refuse("the kernel of weight {} is empty", w);
  const Value weight = factor(call, "weight");
  return {x, weight, dims, call.sizes("stride", rank, 1), call.sizes("dilation", rank, 1), groups};
}

void expect_channels(const Call& call, const ConvolutionOperands& operands, Size expected) {
  if (operands.x.shape()[1] == expected) return;
  call.refuse("input has {} channels, but weight {} with groups={} expects {}",
              operands.x.shape()[1], operands.weight.shape(), operands.groups, expected);
}

// `x` with zeros after its last element along each of `dims`, up to `sizes`.
Value extended(Value x, const Dims& dims, const Extents& sizes) {
  const Extents shape = resized(x.shape(), dims, sizes);
  if (same(shape, x.shape())) return x;
  return reshape(Windows::tiles(dims, Shape(std::vector(dims.size(), 1)), sizes).unfold(x, 0),
                 shape);
}

// Adds the bias, and drops the batch dimension if the input had none.
Value finished(const Call& call, Value product) {
  const Value y = biased(call, product, 1);
  const Extents shape = y.shape();
  return reshape(y, sizes_between(shape, shape.size() - call["input"].type().rank(), shape.size()));
}

// An empty `padding` is "same".
Value convolution(const Call& call, std::size_t rank) {
  const ConvolutionOperands operands = checked_operands(call, rank);
  const auto& [x, weight, dims, stride, dilation, groups] = operands;
  expect_channels(call, operands, weight.shape()[1] * groups);
  const bool keeps_size = call.get<Dims>("padding").empty();
  if (keeps_size && std::ranges::max(stride) > 1) {
    call.refuse(R"(padding "same" needs a stride of 1, not {})", stride);
  }
  Dims padding = keeps_size ? Dims() : call.sizes("padding", rank, 0);
  Extents sizes = sizes_of(x.shape(), dims);
  for (std::size_t j = 0; keeps_size && j < rank; ++j) {
    // The primitive pads evenly, so an odd cell joins the input.
    const std::int64_t reach = operands.reach(j).pinned();
    padding.push_back(reach / 2);
    sizes[j] += reach % 2;
  }
  for (std::size_t j = 0; j < rank; ++j) {
    if (operands.reach(j) < sizes[j] + 2 * padding[j]) continue;
    call.refuse("the kernel of weight {} with dilation {} does not fit input {} with padding {}",
                weight.shape(), dilation, call["input"].shape(), padding);
  }
  return finished(call,
                  call.builder().apply(Primitive::Convolution, {extended(x, dims, sizes), weight},
                                       {stride, padding, dilation, groups}));
}

// The data gradient of the convolution that has the same weight and settings.
Value transposed_convolution(const Call& call, std::size_t rank) {
  const ConvolutionOperands operands = checked_operands(call, rank);
  const auto& [x, weight, dims, stride, dilation, groups] = operands;
  expect_channels(call, operands, weight.shape()[0]);
  const Dims padding = call.sizes("padding", rank, 0);
  const Dims extra = call.sizes("output_padding", rank, 0);
  Extents sizes = sizes_of(call["input"].shape(), spatial_dims(call, rank));
  Extents shape{x.shape()[0], weight.shape()[1] * groups};
  for (std::size_t j = 0; j < rank; ++j) {
    if (extra[j] >= std::max(stride[j], dilation[j])) {
      call.refuse("output_padding {} must be less than stride {} or than dilation {}", extra,
                  stride, dilation);
    }
    shape.push_back((sizes[j] - 1) * stride[j] + operands.reach(j) + 1 - 2 * padding[j] + extra[j]);
    if (shape.back() < 1) {
      call.refuse("padding {} leaves nothing of input {} with weight {}", padding,
                  call["input"].shape(), weight.shape());
    }
    // Each whole stride of output padding makes room for a window that has no input.
    sizes[j] += extra[j] / stride[j];
  }
  return finished(call, call.builder().apply(Primitive::ConvolutionDataGradient,
                                             {extended(x, dims, sizes), weight},
                                             {stride, padding, dilation, groups, shape}));
}

Windows image_windows(const Call& call, const Extents& image, const Dims& dims) {
  Windows windows{.dims = dims,
                  .window = call.sizes("kernel_size", 2, 1),
                  .stride = call.sizes("stride", 2, 1),
                  .dilation = call.sizes("dilation", 2, 1),
                  .padding = call.sizes("padding", 2, 0)};
  for (std::size_t j = 0; j < 2; ++j) {
    const Size room = image[windows.dims[j]] + 2 * windows.padding[j] - windows.extent(j);
    if (room < 0) {
      call.refuse("kernel_size {} with dilation {} does not fit image {} with padding {}",
                  windows.window, windows.dilation, image, windows.padding);
    }
    windows.count.push_back(room / windows.stride[j] + 1);
  }
  return windows;
}

// Exchanges the last two dimensions with the two before them: windows, and the cells of each.
Value exchange_pairs(Value x) {
  Dims order = dim_range(0, x.type().rank());
  std::rotate(order.end() - 4, order.end() - 2, order.end());
  return permute(x, order);
}

// [batch..., channels * cells of a window, windows].
Extents shape_of_columns(const Extents& image, const Windows& windows) {
  Extents shape = sizes_between(image, 0, image.size() - 1);
  shape[shape.size() - 2] *= windows.window[0] * windows.window[1];
  shape[shape.size() - 1] = windows.count[0] * windows.count[1];
  return shape;
}

Value im2col(const Call& call) {
  const Value x = call["input"];
  expect_some_channel(call, 2);
  const Windows windows = image_windows(call, x.shape(), spatial_dims(call, 2));
  const Value cells = exchange_pairs(windows.unfold(x, 0));
  return reshape(cells, shape_of_columns(x.shape(), windows));
}

Value col2im(const Call& call) {
  const Value x = call.real("input");
  expect_some_channel(call, 1);
  const Extents given = x.shape();
  const Dims window = call.sizes("kernel_size", 2, 1);
  Extents image = sizes_between(given, 0, given.size() - 1);
  image[image.size() - 1] /= window[0] * window[1];
  Extents cells = image;
  image = joined(image, call.extents("output_size", 2, 0));
  const Windows windows = image_windows(call, image, dim_range(image.size() - 2, image.size()));
  if (shape_of_columns(image, windows) != given) {
    call.refuse("input is {}, but must have a multiple of {} rows, and {} columns for {} windows",
                given, window[0] * window[1], windows.count[0] * windows.count[1], windows.count);
  }
  cells = joined(joined(cells, window), windows.count);
  return windows.fold(exchange_pairs(reshape(x, cells)), image);
}

}  // namespace

void list_convolution(Table& table) {
  const auto list = attribute<Dims>;
  const AttributeSpec groups = attribute<std::int64_t>("groups");
  const ArgTuple affine = {"input", "weight", {"bias", kOptional}};
  for (std::size_t rank = 1; rank <= kMaxSpatialRank; ++rank) {
    table.add(format_text("conv{}d", rank), affine,
              {list("stride"), list("padding"), list("dilation"), groups},
              [rank](const Call& call) { return convolution(call, rank); });
    table.add(format_text("conv_transpose{}d", rank), affine,
              {list("stride"), list("padding"), list("output_padding"), groups, list("dilation")},
              [rank](const Call& call) { return transposed_convolution(call, rank); });
  }
  std::vector windows{list("kernel_size"), list("dilation"), list("padding"), list("stride")};
  table.add("im2col", {"input"}, windows, im2col);
  windows.push_back(size_attribute<Dims>("output_size"));
  table.add("col2im", {"input"}, windows, col2im);
}

}  // namespace weft::ir::ops
