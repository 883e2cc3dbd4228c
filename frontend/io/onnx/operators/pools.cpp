// A pool that PyTorch has too is Weft's own op. The others, with uneven or wide padding, or dilated
// averages, reduce a view of the windows.
#include <weft/indexing.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/pool.h>

#include <algorithm>
#include <array>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/shape_rules.h"
#include "frontend/io/onnx/operators/window.h"

namespace weft::io::onnx {
namespace {

struct Pool : Window {
  Pool(const Call& call, const Shape& input)
      : Window(call, call.attribute<Ints>("kernel_shape")), overhang(rank()) {
    pad_automatically(call, input);
    for (std::size_t i = 0; i < rank() && call.flag("ceil_mode"); ++i) {
      const std::int64_t room = input[i + 2] + before[i] + after[i] - extent(i);
      const std::int64_t start = (room + strides[i] - 1) / strides[i] * strides[i];
      // A window must start in the input or before it.
      if (start < input[i + 2] + before[i]) overhang[i] = start - room;
    }
  }

  bool is_pytorchs() const {
    const auto fits = [](std::int64_t padding, std::int64_t size) { return padding <= size / 2; };
    return rank() <= 3 && before == after && std::ranges::equal(before, kernel, fits);
  }

  // [N, C, positions..., elements of a window].
  Tensor windows(const Tensor& x, Scalar padding, Scalar beyond) const {
    Tensor y =
        pad_spatially(pad_spatially(x, before, after, padding), Ints(rank()), overhang, beyond);
    for (std::size_t i = 0; i < rank(); ++i) {
      y = y.unfold(static_cast<std::int64_t>(i) + 2, extent(i), strides[i]);
      y = y.slice(-1, 0, std::nullopt, dilations[i]);
    }
    return y.flatten(x.dim());
  }

  // How far the last window reaches past the padding.
  Ints overhang;
};

// The position of each element among all of them, with the spatial dimensions in either order.
Tensor element_positions(const Call& call, const Shape& shape) {
  const Tensor flat = arange(shape.numel(), call.options());
  if (!call.flag("storage_order")) return flat.reshape(shape);
  Shape reversed = shape;
  std::reverse(reversed.begin() + 2, reversed.end());
  Ints order = counting(0, std::ssize(shape));
  std::reverse(order.begin() + 2, order.end());
  return flat.reshape(reversed).permute(order);
}

Results max_pool(const Call& call) {
  const Tensor x = call[0];
  const Pool pool(call, x.shape());
  if (pool.is_pytorchs() && x.is_floating_point() && !call.wants(1)) {
    return std::array{max_pool_1d, max_pool_2d, max_pool_3d}[pool.rank() - 1](
        x, {pool.kernel, pool.strides, pool.before, pool.dilations, call.flag("ceil_mode")});
  }
  const Scalar least = least_of(x.dtype());
  const auto [values, places] = max(pool.windows(x, least, least), -1);
  if (!call.wants(1)) return values;
  const Tensor positions = pool.windows(element_positions(call, x.shape()), -1, -1);
  return Values{values, gather(positions, -1, places.unsqueeze(-1)).squeeze(-1)};
}

Results average_pool(const Call& call) {
  const Tensor x = call[0];
  const Pool pool(call, x.shape());
  const bool counts_padding = call.flag("count_include_pad");
  const bool is_dilated = std::ranges::max(pool.dilations) > 1;
  if (pool.is_pytorchs() && !is_dilated) {
    return std::array{avg_pool_1d, avg_pool_2d, avg_pool_3d}[pool.rank() - 1](
        x, {pool.kernel, pool.strides, pool.before, call.flag("ceil_mode"), counts_padding});
  }
  Shape plane = x.shape();
  plane[0] = plane[1] = 1;
  // PyTorch never counts what lies past the padding. For dilated windows, which it lacks, ONNX's
  // reference does.
  const int padding = counts_padding ? 1 : 0;
  const Tensor counts = sum(pool.windows(x.new_ones(plane), padding, is_dilated ? padding : 0), -1);
  return sum(pool.windows(x, 0, 0), -1) / counts;
}

Results norm_pool(const Call& call) {
  const Tensor windows = Pool(call, call.value(0).shape()).windows(call[0], 0, 0);
  return norm(windows, Dims(-1), {.p = static_cast<double>(call.integer("p", 2))});
}

Results max_unpool(const Call& call) {
  const Tensor x = call[0];
  Window window(call, call.attribute<Ints>("kernel_shape"));
  window.pad_automatically(call, x.shape());
  Shape shape = x.shape();
  for (std::size_t i = 0; i < window.rank(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.strides[i] + window.kernel[i] - window.before[i] -
                   window.after[i];
  }
  shape = call.has(2) ? shape_input(call, 2) : valid_shape(shape.to_vector());
  return scatter(x.new_zeros({shape.numel()}), 0, call[1].flatten(), x.flatten()).reshape(shape);
}

Dims spatial_dims(const Call& call) {
  return counting(2, 2 + std::ssize(spatial_sizes(call.value(0).shape())));
}

}  // namespace

Operators pool_operators() {
  return {
      {"MaxPool", max_pool},
      {"AveragePool", average_pool},
      {"LpPool", norm_pool},
      {"MaxUnpool", max_unpool, {2}},
      {"GlobalAveragePool", [](const Call& c) { return mean(c[0], spatial_dims(c), {true}); }},
      {"GlobalMaxPool", [](const Call& c) { return amax(c[0], spatial_dims(c), {true}); }},
      {"GlobalLpPool",
       [](const Call& c) {
         return norm(c[0], spatial_dims(c), {static_cast<double>(c.integer("p", 2)), true});
       }},
  };
}

}  // namespace weft::io::onnx
