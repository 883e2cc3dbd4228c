#include "tracer/ops/common/windows.h"

#include "tracer/ops/common/slices.h"

namespace weft::ir::ops {
namespace {

Dims filled(std::size_t count, std::int64_t value) { return std::vector(count, value); }

[[noreturn]] void refuse_small_input(const Call& call, const Windows& windows) {
  call.refuse("input {} is too small for a window of {} with padding {}", call["input"].shape(),
              windows.window, windows.padding);
}

// Whether the windows vary, which those of the Unfold primitive cannot, and are a reshape of
// `shape`.
bool are_varying_tiles(const Windows& windows, const Extents& shape) {
  if (windows.window.is_constant() || !same(windows.window, windows.stride)) return false;
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    if (windows.padding[j] != 0 || windows.dilation[j] != 1) return false;
    if (shape[windows.dims[j]] != windows.count[j] * windows.window[j]) return false;
  }
  return true;
}

// Such tiles are first cut into two dimensions each. This order takes the inner ones to the end.
Dims cells_last(const Windows& windows, std::size_t rank) {
  Dims cells;
  for (const std::int64_t dim : windows.dims) cells.push_back(dim + std::ssize(cells) + 1);
  return joined(other_dims(cells, rank + cells.size()), cells);
}

}  // namespace

Windows Windows::pytorch(const Call& call, std::size_t rank, const Dims& dilation) {
  Windows windows{.dims = spatial_dims(call, rank),
                  .window = call.sizes("kernel_size", rank, 1),
                  .dilation = dilation,
                  .padding = call.sizes("padding", rank, 0)};
  windows.stride = stride_or_window(call, "stride", call.sizes("kernel_size", rank, 1));
  expect_some_channel(call, rank);
  const bool ceil_mode = call.get<bool>("ceil_mode");
  for (std::size_t j = 0; j < rank; ++j) {
    const Size size = call["input"].shape()[windows.dims[j]];
    const std::int64_t padding = windows.padding[j];
    const Size stride = windows.stride[j];
    if (padding > windows.window[j] / 2) {
      call.refuse("padding {} must be at most half of kernel_size {}", windows.padding,
                  windows.window);
    }
    const Size room = size + 2 * padding - windows.extent(j) + (ceil_mode ? stride - 1 : 0);
    if (room < 0) refuse_small_input(call, windows);
    const Size last = room / stride;
    // Rounding up never adds a window that starts after the last element.
    windows.count.push_back((ceil_mode ? min(last, (size + padding - 1) / stride) : last) + 1);
  }
  return windows;
}

Windows Windows::tensorflow(const Call& call, std::size_t rank) {
  Windows windows{.dims = spatial_dims(call, rank, call.get<bool>("channels_last")),
                  .window = call.sizes("pool_size", rank, 1),
                  .dilation = filled(rank, 1),
                  .padding = call.sizes("padding_before", rank, 0)};
  windows.stride = stride_or_window(call, "strides", call.sizes("pool_size", rank, 1));
  Extents after = call.sizes("padding_after", rank, 0);
  const auto& mode = call.get<std::string>("padding");
  if (mode != "explicit" && (windows.padding != filled(rank, 0) || after != filled(rank, 0))) {
    call.refuse("padding_before and padding_after need Padding::Explicit");
  }
  for (std::size_t j = 0; j < rank; ++j) {
    const Size size = call["input"].shape()[windows.dims[j]];
    const Size window = windows.window[j];
    const Size stride = windows.stride[j];
    std::int64_t& before = windows.padding[j];
    if (mode == "same" || mode == "same_lower") {
      const Size total = max((size - 1) / stride * stride + window - size, 0);
      before = ((total + (mode == "same" ? 0 : 1)) / 2).pinned();
      after[j] = total - before;
    }
    if (before >= window || after[j] >= window) {
      call.refuse("padding of {} before and {} after must be less than pool_size {}",
                  windows.padding, after, windows.window);
    }
    const Size room = before + size + after[j] - window;
    if (room < 0) refuse_small_input(call, windows);
    windows.count.push_back(room / stride + 1);
  }
  return windows;
}

Windows Windows::tiles(const Dims& dims, const Extents& window, const Extents& count) {
  return {dims, window, window, filled(dims.size(), 1), filled(dims.size(), 0), count};
}

std::vector<AttributeSpec> Windows::specs() {
  const auto list = attribute<Dims>;
  const auto sizes = size_attribute<Dims>;
  return {list("dims"),     sizes("window"), sizes("stride"),
          list("dilation"), list("padding"), sizes("count")};
}

Windows Windows::from(const Attributes& attributes) {
  const auto list = [&](std::size_t i) { return std::get<Dims>(attributes[i]); };
  const auto sizes = [&](std::size_t i) { return as_extents(attributes[i]); };
  return {list(0), sizes(1), sizes(2), list(3), list(4), sizes(5)};
}

Attributes Windows::attributes() const { return {dims, window, stride, dilation, padding, count}; }

Value Windows::unfold(Value x, Number fill) const {
  if (Extents cut = x.shape(); are_varying_tiles(*this, cut)) {
    for (std::size_t j = dims.size(); j-- > 0;)
      cut = with_dim_as(cut, dims[j], {count[j], window[j]});
    return permute(reshape(x, cut), cells_last(*this, x.type().rank()));
  }
  return x.builder().apply(Primitive::Unfold, {x},
                           {dims, window, stride, dilation, padding, count, fill});
}

Value Windows::fold(Value cells, const Extents& shape) const {
  if (are_varying_tiles(*this, shape)) {
    return reshape(permute(cells, inverse_permutation(cells_last(*this, shape.size()))), shape);
  }
  return cells.builder().apply(Primitive::Fold, {cells},
                               {dims, stride, dilation, padding, sizes_of(shape, dims)});
}

Value Windows::starts(Builder& builder, std::size_t j, const Type& type) const {
  return iota(builder, dims[j], type) * stride[j] - padding[j];
}

Size Windows::end(std::size_t j) const {
  return (count[j] - 1) * stride[j] - padding[j] + extent(j);
}

bool Windows::overhangs(std::size_t j, Size size, std::int64_t margin) const {
  return padding[j] > margin || !surely_at_most(end(j), size + margin);
}

std::vector<AttributeSpec> tensorflow_attributes() {
  const auto list = attribute<Dims>;
  return {list("pool_size"),      list("strides"),       attribute<std::string>("padding"),
          list("padding_before"), list("padding_after"), attribute<bool>("channels_last")};
}

Dims stride_or_window(const Call& call, const char* name, const Dims& window) {
  return call.get<Dims>(name).empty() ? window : call.sizes(name, window.size(), 1);
}

bool has_batch(const Call& call, std::size_t rank) {
  const Extents shape = call["input"].shape();
  if (shape.size() != rank + 1 && shape.size() != rank + 2) {
    call.refuse("input must have {} dimensions, or {} without a batch, but is {}", rank + 2,
                rank + 1, shape);
  }
  return shape.size() == rank + 2;
}

Dims spatial_dims(const Call& call, std::size_t rank, bool channels_last) {
  const Extents shape = call["input"].shape();
  const std::size_t first = (has_batch(call, rank) ? 1 : 0) + (channels_last ? 0 : 1);
  Dims dims = dim_range(first, first + rank);
  if (count_over(shape, dims) == 0) call.refuse("input {} has an empty spatial dimension", shape);
  return dims;
}

void expect_some_channel(const Call& call, std::size_t rank) {
  const Extents shape = call["input"].shape();
  if (shape[has_batch(call, rank) ? 1 : 0] == 0) call.refuse("input {} has no channels", shape);
}

Extents resized(Extents shape, const Dims& dims, const Extents& sizes) {
  for (std::size_t j = 0; j < dims.size(); ++j) shape[dims[j]] = sizes[j];
  return shape;
}

// A bin is longest where its exact start lies furthest past a whole index.
Size Bins::longest() const {
  if (are_even()) return size / count;
  const Size furthest = count - common_factor(size, count);
  return divide_up(furthest + size, count);
}

Value gather_tiles(Value x, std::int64_t dim, Value index) { return take(x, dim, flatten(index)); }

Value along_tiles(Value table, std::int64_t dim, std::size_t rank) {
  return along(flatten(table), dim, rank);
}

Value sum_tiles(Value x, std::int64_t dim, Size taps) {
  const Windows tiles = Windows::tiles({dim}, {taps}, {x.shape()[dim] / taps});
  return sum(tiles.unfold(x, 0), tiles.cell_dims(x.type().rank()));
}

}  // namespace weft::ir::ops
