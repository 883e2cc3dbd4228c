#include <algorithm>

#include "tracer/ir/shape_rules.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"
#include "tracer/ops/reductions.h"

namespace weft::ir::ops {
namespace {

// Whether each cell lies at or after the input's start, in every dimension. The first such cell of
// a window is an element of the input, if any of its cells is.
Value past_padding(Value x, const Windows& windows) {
  Extents shape = x.shape();
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    shape[windows.dims[j]] = max(shape[windows.dims[j]], windows.end(j));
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
  const Size count = count_over(cells.shape(), cell_dims);
  const DType narrow = call.get<DType>("dtype");
  const DType wide = narrow == DType::Int64 ? narrow : DType::Int32;
  const Value position = flat_index(x.builder(), cell_dims, {wide, cells.shape()});
  // The lowest rank wins. That of a NaN is negative, and falls as its position rises.
  Value rank = where(wins, position, count);
  if (is_floating_point(x.dtype())) rank = where(is_nan(cells), -position, rank);
  return {largest, convert(abs(amin(rank, cell_dims)), narrow)};
}

std::vector<Value> pool(Value x, const Windows& windows) {
  Attributes attributes = windows.attributes();
  attributes.emplace_back(narrowest_integer(windows.window.numel()));
  return x.builder().apply(table_op<"window_max">(), {&x, 1}, attributes);
}

// From positions within windows to row-major indices among the spatial dimensions of `shape`.
// `locate(j, cell)` gives the index along `windows.dims[j]` of that cell of each window.
template <typename Locate>
Value spatial_index(Value position, const Windows& windows, const Extents& shape,
                    const Locate& locate) {
  Value rest = convert(position, DType::Int64);
  Value index = zeros_like(rest);
  Size step = 1;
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
  const Extents shape = x.shape();
  const Dims dims = spatial_dims(call, rank);
  if (has_batch(call, rank)) expect_some_channel(call, rank);
  const Extents count = call.extents("output_size", rank, 0);
  const auto bins = [&](std::size_t j) { return Bins{shape[dims[j]], count[j]}; };
  Extents window;
  for (std::size_t j = 0; j < rank; ++j) {
    window.push_back(count.has_zero() ? 1 : bins(j).longest());
    if (count.has_zero() || bins(j).are_even()) continue;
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
  const Extents shape = with_dim_as(x.shape(), dim, {call.get<Size>("size")});
  const Value zeros = constant(call.builder(), 0, {x.dtype(), shape});
  return call.builder().apply(Primitive::Scatter, {zeros, call["index"], x}, {dim});
}

Extents unpooled_sizes(const Call& call, const Extents& pooled) {
  const std::size_t rank = pooled.size();
  const Dims window = call.sizes("kernel_size", rank, 1);
  const Dims stride = stride_or_window(call, "stride", window);
  const Dims padding = call.sizes("padding", rank, 0);
  const Extents given = call.get<Extents>("output_size");
  if (!given.empty() && given.size() != rank && given.size() != call["input"].type().rank()) {
    call.refuse("output_size must be {} spatial sizes or a whole shape, but is {}", rank, given);
  }
  Extents sizes;
  for (std::size_t j = 0; j < rank; ++j) {
    const Size usual = (pooled[j] - 1) * stride[j] + window[j] - 2 * padding[j];
    sizes.push_back(given.empty() ? usual : given[given.size() - rank + j]);
    if (sizes[j] <= usual - stride[j] || sizes[j] >= usual + stride[j]) {
      call.refuse("output_size {} must be from {} to {} in spatial dimension {}", given,
                  usual - stride[j] + 1, usual + stride[j] - 1, j);
    }
  }
  if (std::ranges::any_of(sizes, [](Size size) { return size < 0; }))
    call.refuse("the output would have the sizes {}", sizes);
  return sizes;
}

Value max_unpool(const Call& call, std::size_t rank) {
  const Value x = call.real("input");
  const Value indices = call["indices"];
  const Extents shape = x.shape();
  const Dims dims = spatial_dims(call, rank);
  expect_some_channel(call, rank);
  if (const Type expected{DType::Int64, shape}; indices.type() != expected) {
    call.refuse("indices must be {}, as a max pool gave them, but are {}", expected,
                indices.type());
  }
  const Type result{x.dtype(), resized(shape, dims, unpooled_sizes(call, sizes_of(shape, dims)))};
  if (const auto fault = shape_rules::fault_in(result)) call.refuse("{}", *fault);
  const Size size = count_over(result.shape, dims);
  if (size == 0) return reshape(slice(x, dims[0], 0, 0), result.shape);
  const Value from_start = indices >= 0;
  std::string places = "{size}";
  for (std::size_t j = 1; j < rank; ++j) places += ", {size}";
  check(
      from_start & (indices < size), indices,
      format_text("{}: the index {{}} is out of range for an output of the sizes [{}]; it must be "
                  "in [0, {{size}})",
                  call.name(), places),
      joined(sizes_of(result.shape, dims), {size}));
  Extents flat = sizes_between(shape, 0, dims[0]);
  flat.push_back(count_over(shape, dims));
  const Value rows = reshape(x, flat);
  return reshape(ir::call(table_op<"unpool">(), {rows, reshape(indices, flat)}, {dims[0], size}),
                 result.shape);
}

}  // namespace

void list_max_pool(Table& table) {
  const auto list = attribute<Dims>;
  const AttributeSpec output_size = size_attribute<Dims>("output_size");
  std::vector<AttributeSpec> windows = Windows::specs();
  windows.push_back(attribute<DType>("dtype"));  // That of the position.
  table.add("window_max", {"input"}, {"output", "position"}, windows, window_max);
  table.add("unpool", {"input", "index"},
            {attribute<std::int64_t>("dim"), size_attribute<std::int64_t>("size")}, unpool);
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
              {"output", {"indices", kOptional}}, {output_size, attribute<bool>("return_indices")},
              [rank](const Call& call) { return adaptive_max_pool(call, rank); });
    table.add(format_text("max_unpool_{}d", rank), {"input", "indices"},
              {list("kernel_size"), list("stride"), list("padding"), output_size},
              [rank](const Call& call) { return max_unpool(call, rank); });
  }
}

}  // namespace weft::ir::ops
