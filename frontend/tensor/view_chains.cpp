#include "frontend/tensor/view_chains.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/types/layout.h"
#include "tracer/ops/common/math.h"

namespace weft::detail {
namespace {

using Chain = std::shared_ptr<const View>;
using enum View::Kind;

// A chain that is rebuilt has up to 4 steps more than it has dimensions. One that is written out by
// hand is shorter than this, and compiles to simpler indices as it stands.
constexpr std::size_t kSpareSteps = 12;

Chain append(Chain previous, View::Kind kind, ir::Attributes attributes, Shape shape, Dims strides,
             std::optional<std::int64_t> offset = std::nullopt) {
  return std::make_shared<const View>(kind, std::move(attributes), offset, std::move(shape),
                                      std::move(strides), std::move(previous));
}

Dims dense_strides(const Shape& shape) { return Layout::row_major(shape.size()).strides(shape); }

const Shape& source_shape(const View& step, const Shape& cell) {
  return step.previous ? step.previous->shape : cell;
}

std::int64_t integer(const View& step, std::size_t attribute) {
  return std::get<std::int64_t>(step.attributes[attribute]);
}

std::optional<Dims> order_of(const View& step) {
  if (step.kind == Permute) return std::get<Dims>(step.attributes.front());
  if (step.kind != Transpose) return std::nullopt;
  Dims order = ir::dim_range(0, step.shape.size());
  std::swap(order[integer(step, 0)], order[integer(step, 1)]);
  return order;
}

// `chain`, with `slice` merged into an earlier slice of the same dimension. Slices of other
// dimensions commute with it. Null if anything else, or `kept`, comes first.
Chain with_slice_merged(const Chain& chain, const Chain& kept, const View& slice) {
  if (chain == kept || chain->kind != Slice) return nullptr;
  const std::int64_t dim = integer(slice, 0);
  const std::int64_t length = integer(slice, 1);
  Shape shape = chain->shape;
  Dims strides = chain->strides;
  shape[dim] = length;
  strides[dim] = slice.strides[dim];
  if (integer(*chain, 0) != dim) {
    Chain inner = with_slice_merged(chain->previous, kept, slice);
    if (!inner) return nullptr;
    return append(std::move(inner), Slice, chain->attributes, shape, strides, chain->offset);
  }
  const std::int64_t step = length <= 1 ? 1 : integer(*chain, 2) * integer(slice, 2);
  const std::int64_t start = length == 0 ? 0 : *chain->offset + *slice.offset * integer(*chain, 2);
  return append(chain->previous, Slice, {dim, length, step}, shape, strides, start);
}

// `last` and the step before it as one, if they are of a kind.
Chain merged(const View& last, const Shape& cell) {
  const View& before = *last.previous;
  const auto instead = [&](View::Kind kind, ir::Attributes attributes,
                           std::optional<std::int64_t> offset = std::nullopt) {
    return append(before.previous, kind, std::move(attributes), last.shape, last.strides, offset);
  };
  if (before.kind == Reshape &&
      (last.kind == Reshape || before.shape == source_shape(before, cell))) {
    return instead(last.kind, last.attributes, last.offset);
  }
  const std::optional<Dims> inner = order_of(before);
  std::optional<Dims> order = order_of(last);
  if (!inner || !order) return nullptr;
  for (std::int64_t& dim : *order) dim = (*inner)[dim];
  return std::ranges::is_sorted(*order) ? instead(Reshape, {last.shape})
                                        : instead(Permute, {*order});
}

// How far its first element is from that of its source, if the cell were row-major.
std::int64_t advance_of(const View& step, const Shape& cell) {
  const Dims strides = step.previous ? step.previous->strides : dense_strides(cell);
  if (step.offset) return *step.offset * strides[integer(step, 0)];
  if (step.kind != Diagonal) return 0;
  const std::int64_t offset = integer(step, 0);
  return offset >= 0 ? offset * strides[integer(step, 2)] : -offset * strides[integer(step, 1)];
}

// The view of `shape` and `strides` that starts at element `first` of the row-major `source`, which
// has `count`: a run of those, cut into windows from the widest stride down. Null if they overlap.
Chain from_strides(Chain source, std::int64_t count, std::int64_t first, const Shape& shape,
                   const Dims& strides) {
  std::vector<std::int64_t> dims;
  std::int64_t span = shape.numel() == 0 ? 0 : 1;
  for (std::int64_t dim = 0; span > 0 && dim < std::ssize(shape); ++dim) {
    if (shape[dim] == 1) continue;
    dims.push_back(dim);
    span += (shape[dim] - 1) * strides[dim];
  }
  std::ranges::sort(dims, std::greater(), [&](std::int64_t dim) { return strides[dim]; });

  Chain chain = append(std::move(source), Reshape, {Shape{count}}, {count}, {1});
  chain = append(chain, Slice, {std::int64_t{0}, span, std::int64_t{1}}, {span}, {1},
                 span == 0 ? 0 : first);
  for (std::int64_t i = 0; i < std::ssize(dims); ++i) {
    const std::int64_t size = shape[dims[i]];
    const std::int64_t stride = strides[dims[i]];
    Shape sizes = chain->shape;
    Dims steps = chain->strides;
    sizes[i] = size;
    steps[i] = stride;
    if (i + 1 == std::ssize(dims)) {
      chain = append(chain, Slice, {i, size, stride}, sizes, steps, 0);
      break;
    }
    span -= (size - 1) * stride;
    if (span > stride) return nullptr;
    sizes.push_back(span);
    steps.push_back(1);
    chain = append(chain, Windows, {i, span, stride}, sizes, steps);
  }
  if (!std::ranges::is_sorted(dims)) {
    Dims order = ir::dim_range(0, dims.size());
    std::ranges::sort(order, {}, [&](std::int64_t position) { return dims[position]; });
    Shape sizes;
    Dims steps;
    for (const std::int64_t position : order) {
      sizes.push_back(chain->shape[position]);
      steps.push_back(chain->strides[position]);
    }
    chain = append(chain, Permute, {order}, sizes, steps);
  }
  return append(chain, Reshape, {shape}, shape, strides);
}

// Null unless the chain is long, and its strides say all that its steps do.
Chain rebuilt(const View& last, const Chain& kept, const Shape& cell) {
  std::size_t length = 0;
  for (const View* step = &last; step != kept.get(); step = step->previous.get()) ++length;
  if (length <= last.shape.size() + kSpareSteps) return nullptr;
  if (kept && kept->strides != dense_strides(kept->shape)) return nullptr;
  std::int64_t first = 0;
  for (const View* step = &last; step != kept.get(); step = step->previous.get()) {
    if (repeats_elements(*step, source_shape(*step, cell))) return nullptr;
    first += advance_of(*step, cell);
  }
  return from_strides(kept, (kept ? kept->shape : cell).numel(), first, last.shape, last.strides);
}

}  // namespace

bool repeats_elements(const View& step, const Shape& source) {
  if (step.kind == Windows) return step.shape.back() > integer(step, 2);
  return step.kind == Expand && step.shape.numel() > source.numel();
}

Chain shortened(Chain last, const Chain& kept, const Shape& cell) {
  while (last->previous != kept) {
    Chain shorter = merged(*last, cell);
    if (!shorter && last->kind == Slice) shorter = with_slice_merged(last->previous, kept, *last);
    if (!shorter) shorter = rebuilt(*last, kept, cell);
    if (!shorter) break;
    last = std::move(shorter);
  }
  return last;
}

}  // namespace weft::detail
