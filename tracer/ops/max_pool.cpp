#include <utility>

#include "tracer/ops/common/windows.h"
#include "tracer/ops/reductions.h"

namespace weft::ir::ops {
namespace {

DType narrowest_integer(std::int64_t largest) {
  if (std::in_range<std::uint8_t>(largest)) return DType::UInt8;
  if (std::in_range<std::int16_t>(largest)) return DType::Int16;
  return std::in_range<std::int32_t>(largest) ? DType::Int32 : DType::Int64;
}

// Each window's maximum, and the position within the window of the first cell that has it. The
// position is all that the derivative keeps: a byte for each result, and not the input.
std::vector<Value> window_max(const Call& call) {
  const Value x = call["input"];
  const Windows windows = Windows::from(call.attributes());
  const Dims cell_dims = windows.cell_dims(x.type().rank());
  const Value cells = windows.unfold(x, lowest(x.dtype()));
  const Value largest = amax(cells, cell_dims);

  Value candidate = attains(cells, largest, cell_dims);
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    if (!windows.overhangs(j, x.shape()[windows.dims[j]])) continue;
    // Padding ties with an element of the lowest value, and must not win.
    candidate = candidate & windows.unfold(constant(x.builder(), 1, {DType::Bool, x.shape()}), 0);
    break;
  }
  const DType narrow = narrowest_integer(count_over(cells.shape(), cell_dims));
  return {largest, convert(first_index(candidate, cell_dims), narrow)};
}

std::vector<Value> pool(const Call& call, const Windows& windows) {
  const Value x = call["input"];
  if (x.dtype() == DType::Bool) call.refuse("input must be a number, but is bool");
  return call.builder().apply(table_op<"window_max">(), {&x, 1}, windows.attributes());
}

// From positions within windows to row-major indices among the spatial dimensions of `shape`.
Value spatial_index(Value position, const Windows& windows, const Shape& shape) {
  Value rest = convert(position, DType::Int64);
  Value index = zeros_like(rest);
  std::int64_t step = 1;
  for (std::size_t j = windows.dims.size(); j-- > 0;) {
    const Value start = windows.starts(rest.builder(), j, rest.type());
    index = index + (start + rest % windows.window[j] * windows.dilation[j]) * step;
    rest = rest / windows.window[j];
    step *= shape[windows.dims[j]];
  }
  return index;
}

std::vector<Value> max_pool(const Call& call, std::size_t rank) {
  const Windows windows = Windows::pytorch(call, rank, call.sizes("dilation", rank, 1));
  const std::vector<Value> pooled = pool(call, windows);
  if (!call.get<bool>("return_indices")) return {pooled[0]};
  return {pooled[0], spatial_index(pooled[1], windows, call["input"].shape())};
}

}  // namespace

void list_max_pool(Table& table) {
  const auto list = attribute<Dims>;
  table.add("window_max", {"input"}, {"output", "position"}, Windows::specs(), window_max);
  for (std::size_t rank = 1; rank <= kMaxSpatialRank; ++rank) {
    table.add(format_text("max_pool_{}d", rank), {"input"}, {"output", {"indices", kOptional}},
              {list("kernel_size"), list("stride"), list("padding"), list("dilation"),
               attribute<bool>("ceil_mode"), attribute<bool>("return_indices")},
              [rank](const Call& call) { return max_pool(call, rank); });
    table.add(format_text("tf_max_pool_{}d", rank), {"input"}, tensorflow_attributes(),
              [rank](const Call& call) { return pool(call, Windows::tensorflow(call, rank))[0]; });
  }
}

}  // namespace weft::ir::ops
