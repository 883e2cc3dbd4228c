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
    const std::int64_t size = x.shape()[windows.dims[j]];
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
  const Value x = call.real("input");
  const Windows windows = Windows::pytorch(call, rank, std::vector(rank, 1));
  const Value divisor = call["divisor_override"];
  if (!divisor) return window_means(x, windows, call.get<bool>("count_include_pad"));
  const Value sums = window_sums(x, windows);
  return convert(sums / convert(divisor, sums.dtype()), x.dtype());
}

Value tf_avg_pool(const Call& call, std::size_t rank) {
  return window_means(call.real("input"), Windows::tensorflow(call, rank), /*count_padding=*/false);
}

// The means of `count` bins along `dim`, where bin i covers [floor(i * size / count),
// ceil((i + 1) * size / count)). Such bins have no common stride, so each masks the whole row.
Value uneven_means(Value x, std::int64_t dim, std::int64_t count) {
  const std::int64_t size = x.shape()[dim];
  const std::size_t rank = x.type().rank();
  const Value bin = iota(x.builder(), 0, {DType::Int64, {count}});
  const Value start = bin * size / count;
  const Value end = ((bin + 1) * size + (count - 1)) / count;
  const Value index = along(iota(x.builder(), 0, {DType::Int64, {size}}), dim + 1, rank + 1);
  const Value started = index >= along(start, dim, rank + 1);
  const Value inside = started & (index < along(end, dim, rank + 1));
  const Value sums = sum(where(inside, unsqueeze(x, {dim}), 0), {dim + 1});
  return sums / along(convert(end - start, x.dtype()), dim, rank);
}

Value adaptive_avg_pool(const Call& call, std::size_t rank) {
  const Value input = call.real("input");
  const Dims dims = spatial_dims(call, rank);
  const Dims count = call.sizes("output_size", rank, 1);
  Value x = widen(input);
  if (count == Dims(std::vector(rank, 1))) {
    return convert(unsqueeze(sum(x, dims) / count_over(x.shape(), dims), dims), input.dtype());
  }
  Dims window;
  for (std::size_t j = 0; j < rank; ++j) {
    if (x.shape()[dims[j]] % count[j] != 0) x = uneven_means(x, dims[j], count[j]);
    window.push_back(x.shape()[dims[j]] / count[j]);
  }
  const Windows even{dims, window, window, std::vector(rank, 1), std::vector(rank, 0), count};
  return convert(window_means(x, even, /*count_padding=*/false), input.dtype());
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
    table.add(format_text("adaptive_avg_pool_{}d", rank), {"input"}, {list("output_size")},
              [rank](const Call& call) { return adaptive_avg_pool(call, rank); });
  }
}

}  // namespace weft::ir::ops
