#include <algorithm>
#include <functional>

#include "tracer/ops/common/slices.h"
#include "tracer/ops/common/windows.h"

namespace weft::ir::ops {
namespace {

Value window_sums(Value x, const Windows& windows) {
  return sum(windows.unfold(widen(x), 0), windows.cell_dims(x.type().rank()));
}

// Divides by the number of each window's cells that lie in the input, or in its padding too.
Value window_means(Value x, const Windows& windows, bool count_padding) {
  const Value sums = window_sums(x, windows);
  Value cells = full_like(sums, 1);
  for (std::size_t j = 0; j < windows.dims.size(); ++j) {
    const Size size = x.shape()[windows.dims[j]];
    const std::int64_t margin = count_padding ? windows.padding[j] : 0;
    if (!windows.overhangs(j, size, margin)) {
      cells = cells * windows.window[j];
      continue;
    }
    const Value start = windows.starts(x.builder(), j, {DType::Int64, sums.shape()});
    const Value end = minimum(start + windows.window[j], size + margin);
    cells = cells * convert(end - maximum(start, -margin), sums.dtype());
  }
  return convert(sums / cells, x.dtype());
}

Value avg_pool(const Call& call, std::size_t rank) {
  const Value x = call["input"].dtype() == DType::Int64 ? call["input"] : call.real("input");
  const Windows windows = Windows::pytorch(call, rank, std::vector(rank, 1));
  // PyTorch asks this in three dimensions only.
  if (rank == 3 && !std::ranges::equal(sizes_of(x.shape(), windows.dims), windows.window,
                                       std::greater_equal())) {
    call.refuse("input {} is smaller than kernel_size {}", x.shape(), windows.window);
  }
  const Value divisor = call["divisor_override"];
  if (!divisor) return window_means(x, windows, call.get<bool>("count_include_pad"));
  const Value sums = window_sums(x, windows);
  return convert(sums / convert(divisor, sums.dtype()), x.dtype());
}

Value tf_avg_pool(const Call& call, std::size_t rank) {
  return window_means(call.real("input"), Windows::tensorflow(call, rank), /*count_padding=*/false);
}

// The mean of each bin along `dim`, which is gathered into a tile as long as the longest.
Value uneven_means(Value x, std::int64_t dim, const Bins& bins) {
  const std::size_t rank = x.type().rank();
  const Value bin = iota(x.builder(), 0, {DType::Int64, {bins.count, 1}});
  const Value start = bins.start(bin);
  const Value end = bins.end(bin);
  const Value index = start + positions(x.builder(), bins.longest());
  const Value cells = gather_tiles(x, dim, index);
  const Value sums =
      sum_tiles(where(along_tiles(index < end, dim, rank), cells, 0), dim, bins.longest());
  return sums / along_tiles(convert(end - start, x.dtype()), dim, rank);
}

Value adaptive_avg_pool(const Call& call, std::size_t rank) {
  const Value input = call.real("input");
  const Extents count = call.extents("output_size", rank, 0);
  Value x = widen(input);
  // PyTorch refuses little here. A global pool is a plain mean, even of nothing, and past one
  // dimension takes any rank that has those to reduce. Only 3D needs a channel.
  const Shape ones = std::vector(rank, 1);
  const bool global = count.sample() == ones && count == ones;
  const bool any_rank = global && rank > 1 && x.type().rank() >= rank;
  if (!any_rank && has_batch(call, rank) && rank == 3) expect_some_channel(call, rank);
  if (global) {
    const Dims all = dim_range(x.type().rank() - rank, x.type().rank());
    return convert(unsqueeze(sum(x, all) / count_over(x.shape(), all), all), input.dtype());
  }
  const Dims dims = spatial_dims(call, rank);
  Extents window;
  for (std::size_t j = 0; j < rank; ++j) {
    const Bins bins{x.shape()[dims[j]], count[j]};
    if (!count.has_zero() && !bins.are_even()) x = uneven_means(x, dims[j], bins);
    window.push_back(count.has_zero() ? 1 : x.shape()[dims[j]] / count[j]);
  }
  const Windows tiles = Windows::tiles(dims, window, count);
  return convert(window_means(x, tiles, /*count_padding=*/false), input.dtype());
}

}  // namespace

void list_avg_pool(Table& table) {
  const auto list = attribute<Dims>;
  for (std::size_t rank = 1; rank <= kMaxSpatialRank; ++rank) {
    table.add(format_text("avg_pool_{}d", rank), {"input", {"divisor_override", kOptional}},
              {list("kernel_size"), list("stride"), list("padding"), attribute<bool>("ceil_mode"),
               attribute<bool>("count_include_pad")},
              [rank](const Call& call) { return avg_pool(call, rank); });
    table.add(format_text("tf_avg_pool_{}d", rank), {"input"}, tensorflow_attributes(),
              [rank](const Call& call) { return tf_avg_pool(call, rank); });
    table.add(format_text("adaptive_avg_pool_{}d", rank), {"input"},
              {size_attribute<Dims>("output_size")},
              [rank](const Call& call) { return adaptive_avg_pool(call, rank); });
  }
}

}  // namespace weft::ir::ops
