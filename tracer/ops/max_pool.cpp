#include <algorithm>
#include <utility>

#include "runtime/types/sizes.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"
#include "tracer/ops/reductions.h"

namespace weft::ir::ops {
namespace {

DType narrowest_integer(std::int64_t largest) {
  if (std::in_range<std::uint8_t>(largest)) return DType::UInt8;
  if (std::in_range<std::int16_t>(largest)) return DType::Int16;
  return std::in_range<std::int32_t>(largest) ? DType::Int32 : DType::Int64;
}

// Whether each cell lies at or after the input's start, in every dimension. The first such cell of
// a window is an element of the input, if any of its cells is.
Value past_padding(Value x, const Windows& windows) {
  Shape shape = x.shape();
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    shape[windows.dims[j]] = std::max(shape[windows.dims[j]], windows.end(j));
  }
  return windows.unfold(constant(x.builder(), 1, {DType::Bool, shape}), 0);
}

// Each window's maximum, and the position within the window of the first cell that has it, or of
// the last NaN. The position is all that the derivative keeps: a byte for each result, and not the
// input.
std::vector<Value> window_max(const Call& call) {
  const Value x = call["input"];
  const Windows windows = Windows::from(call.attributes());
  const Dims cell_dims = windows.cell_dims(x.type().rank());
  const Value cells = windows.unfold(x, lowest(x.dtype()));
  const Value largest = amax(cells, cell_dims);

  Value wins = eq(cells, unsqueeze(largest, cell_dims));
  // Padding ties with an element of the lowest value, and must not win.
  if (std::ranges::max(windows.padding) > 0) wins = wins & past_padding(x, windows);
  const std::int64_t count = count_over(cells.shape(), cell_dims);
  const DType narrow = narrowest_integer(count);
  const DType wide = narrow == DType::Int64 ? narrow : DType::Int32;
  const Value position = flat_index(x.builder(), cell_dims, {wide, cells.shape()});
  // The lowest rank wins. That of a NaN is negative, and falls as its position rises.
  Value rank = where(wins, position, count);
  if (is_floating_point(x.dtype())) rank = where(is_nan(cells), -position, rank);
  return {largest, convert(abs(amin(rank, cell_dims)), narrow)};
}

std::vector<Value> pool(Value x, const Windows& windows) {
  return x.builder().apply(table_op<"window_max">(), {&x, 1}, windows.attributes());
}

// From positions within windows to row-major indices among the spatial dimensions of `shape`.
// `locate(j, cell)` gives the index along `windows.dims[j]` of that cell of each window.
template <typename Locate>
Value spatial_index(Value position, const Windows& windows, const Shape& shape,
                    const Locate& locate) {
  Value rest = convert(position, DType::Int64);
  Value index = zeros_like(rest);
  std::int64_t step = 1;
  for (std::size_t j = windows.dims.size(); j-- > 0;) {
    index = index + locate(j, rest % windows.window[j]) * step;
    rest = rest / windows.window[j];
    step *= shape[windows.dims[j]];
  }
  return index;
}

std::vector<Value> max_pool(const Call& call, std::size_t rank) {
  const Windows windows = Windows::pytorch(call, rank, call.sizes("dilation", rank, 1));
  const std::vector<Value> pooled = pool(call.numeric("input"), windows);
  if (!call.get<bool>("return_indices")) return {pooled[0]};
  const auto locate = [&](std::size_t j, Value cell) {
    const Value start = windows.starts(call.builder(), j, cell.type());
    return start + cell * windows.dilation[j];
  };
  return {pooled[0], spatial_index(pooled[1], windows, call["input"].shape(), locate)};
}

// A bin that is shorter than the longest repeats its last element, which changes neither the first
// maximum nor the last NaN.
Value bin_element(const Bins& bins, Value bin, Value cell) {
  const Value unbounded = bins.start(bin) + cell;
  return minimum(unbounded, bins.end(bin) - 1);
}

std::vector<Value> adaptive_max_pool(const Call& call, std::size_t rank) {
  Value x = call.real("input");
  Builder& builder = call.builder();
  const Shape shape = x.shape();
  const Dims dims = spatial_dims(call, rank);
  if (has_batch(call, rank)) expect_some_channel(call, rank);
  const Dims count = call.sizes("output_size", rank, 0);
  const auto bins = [&](std::size_t j) { return Bins{shape[dims[j]], count[j]}; };
  Dims window;
  for (std::size_t j = 0; j < rank; ++j) {
    window.push_back(count[j] == 0 ? 1 : bins(j).longest());
    if (count[j] == 0 || bins(j).are_even()) continue;
    const Type table{DType::Int64, {count[j], window[j]}};
    const Value bin = iota(builder, 0, table);
    x = gather_tiles(x, dims[j], bin_element(bins(j), bin, iota(builder, 1, table)));
  }
  const Windows tiles = Windows::tiles(dims, window, count);
  const std::vector<Value> pooled = pool(x, tiles);
  if (!call.get<bool>("return_indices")) return {pooled[0]};
  const auto locate = [&](std::size_t j, Value cell) {
    return bin_element(bins(j), iota(builder, dims[j], cell.type()), cell);
  };
  return {pooled[0], spatial_index(pooled[1], tiles, shape, locate)};
}

// Zeros, with each element of the input at its index along `dim`. Unlike that of a scatter, its
// derivative serves every element of a repeated index, as that of PyTorch's unpool does.
Value unpool(const Call& call) {
  const Value x = call["input"];
  const auto dim = call.get<std::int64_t>("dim");
  const Shape shape = with_dim_as(x.shape(), dim, {call.get<std::int64_t>("size")});
  const Value zeros = constant(call.builder(), 0, {x.dtype(), shape});
  return call.builder().apply(Primitive::Scatter, {zeros, call["index"], x}, {dim});
}

Shape unpooled_sizes(const Call& call, const Shape& pooled) {
  const std::size_t rank = pooled.size();
  const Dims window = call.sizes("kernel_size", rank, 1);
  const Dims stride = stride_or_window(call, "stride", window);
  const Dims padding = call.sizes("padding", rank, 0);
  const Dims& given = call.get<Dims>("output_size");
  if (!given.empty() && given.size() != rank && given.size() != call["input"].type().rank()) {
    call.refuse("output_size must be {} spatial sizes or a whole shape, but is {}", rank, given);
  }
  Shape sizes;
  for (std::size_t j = 0; j < rank; ++j) {
    const std::int64_t usual = (pooled[j] - 1) * stride[j] + window[j] - 2 * padding[j];
    sizes.push_back(given.empty() ? usual : given[given.size() - rank + j]);
    if (sizes[j] <= usual - stride[j] || sizes[j] >= usual + stride[j]) {
      call.refuse("output_size {} must be from {} to {} in spatial dimension {}", given,
                  usual - stride[j] + 1, usual + stride[j] - 1, j);
    }
  }
  if (std::ranges::min(sizes) < 0) call.refuse("the output would have the sizes {}", sizes);
  return sizes;
}

Value max_unpool(const Call& call, std::size_t rank) {
  const Value x = call.real("input");
  const Value indices = call["indices"];
  const Shape shape = x.shape();
  const Dims dims = spatial_dims(call, rank);
  expect_some_channel(call, rank);
  if (const Type expected{DType::Int64, shape}; indices.type() != expected) {
    call.refuse("indices must be {}, as a max pool gave them, but are {}", expected,
                indices.type());
  }
  const Type result{x.dtype(), resized(shape, dims, unpooled_sizes(call, sizes_of(shape, dims)))};
  if (const auto fault = fault_in_sizes(result.shape, result.dtype)) call.refuse("{}", *fault);
  const std::int64_t size = count_over(result.shape, dims);
  if (size == 0) return reshape(slice(x, dims[0], 0, 0), result.shape);
  const Value from_start = indices >= 0;
  check(
      from_start & (indices < size), indices,
      format_text("{}: the index {{}} is out of range for an output of the sizes {}; it must be in "
                  "[0, {})",
                  call.name(), sizes_of(result.shape, dims), size));
  Shape flat = std::vector(shape.begin(), shape.begin() + dims[0]);
  flat.push_back(count_over(shape, dims));
  const Value rows = reshape(x, flat);
  return reshape(ir::call(table_op<"unpool">(), {rows, reshape(indices, flat)}, {dims[0], size}),
                 result.shape);
}

}  // namespace

void list_max_pool(Table& table) {
  const auto list = attribute<Dims>;
  table.add("window_max", {"input"}, {"output", "position"}, Windows::specs(), window_max);
  table.add("unpool", {"input", "index"},
            {attribute<std::int64_t>("dim"), attribute<std::int64_t>("size")}, unpool);
  for (std::size_t rank = 1; rank <= kMaxSpatialRank; ++rank) {
    table.add(format_text("max_pool_{}d", rank), {"input"}, {"output", {"indices", kOptional}},
              {list("kernel_size"), list("stride"), list("padding"), list("dilation"),
               attribute<bool>("ceil_mode"), attribute<bool>("return_indices")},
              [rank](const Call& call) { return max_pool(call, rank); });
    table.add(format_text("tf_max_pool_{}d", rank), {"input"}, tensorflow_attributes(),
              [rank](const Call& call) {
                return pool(call.numeric("input"), Windows::tensorflow(call, rank))[0];
              });
    table.add(format_text("adaptive_max_pool_{}d", rank), {"input"},
              {"output", {"indices", kOptional}},
              {list("output_size"), attribute<bool>("return_indices")},
              [rank](const Call& call) { return adaptive_max_pool(call, rank); });
    table.add(format_text("max_unpool_{}d", rank), {"input", "indices"},
              {list("kernel_size"), list("stride"), list("padding"), list("output_size")},
              [rank](const Call& call) { return max_unpool(call, rank); });
  }
}

}  // namespace weft::ir::ops
