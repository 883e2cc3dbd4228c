// Where a pool's windows lie, for any number of spatial dimensions.
#pragma once

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// The lists have an entry for each of `dims`, and mean what they do to the Unfold primitive. Only
// tiles that cover their input can have a `window` and a `stride` that vary.
struct Windows {
  Dims dims;
  Extents window;
  Extents stride;
  Dims dilation;
  Dims padding;  // Before the first element.
  Extents count;

  // From PyTorch's `kernel_size`, `stride`, `padding` and `ceil_mode`.
  static Windows pytorch(const Call& call, std::size_t rank, const Dims& dilation);
  // From tensorflow_attributes().
  static Windows tensorflow(const Call& call, std::size_t rank);
  // `count` windows that follow each other with no gap or overlap.
  static Windows tiles(const Dims& dims, const Extents& window, const Extents& count);

  // As the attributes of an op, and back.
  static std::vector<AttributeSpec> specs();
  static Windows from(const Attributes& attributes);
  Attributes attributes() const;

  // `x` with a dimension appended for each window dimension.
  Value unfold(Value x, Number fill) const;
  // The adjoint, into the given shape.
  Value fold(Value cells, const Extents& shape) const;
  // The dimensions that unfold() appends to a value of the given rank.
  Dims cell_dims(std::size_t rank) const { return dim_range(rank, rank + dims.size()); }
  // The index of each window's first cell along `dims[j]`, negative in the padding.
  Value starts(Builder& builder, std::size_t j, const Type& type) const;
  // How many elements a window spans along `dims[j]`.
  Size extent(std::size_t j) const { return dilation[j] * (window[j] - 1) + 1; }
  // The index just past the last window's last cell along `dims[j]`.
  Size end(std::size_t j) const;
  // Whether some window may reach more than `margin` outside `size` elements along `dims[j]`.
  bool overhangs(std::size_t j, Size size, std::int64_t margin = 0) const;
};

// `pool_size`, `strides`, `padding` ("valid", "same", "same_lower" or "explicit"),
// `padding_before`, `padding_after` and `channels_last`.
std::vector<AttributeSpec> tensorflow_attributes();

// The list `name`, or when it is empty the stride of windows that do not overlap.
Dims stride_or_window(const Call& call, const char* name, const Dims& window);

// Whether the input, which has `rank` spatial dimensions, has a batch dimension too.
bool has_batch(const Call& call, std::size_t rank);
// The input's spatial dimensions, none of which may be empty.
Dims spatial_dims(const Call& call, std::size_t rank, bool channels_last = false);
// Refuses an input [N, C, spatial...] with C = 0.
void expect_some_channel(const Call& call, std::size_t rank);
// `shape` with `sizes` at `dims`.
Extents resized(Extents shape, const Dims& dims, const Extents& sizes);

// The windows of an adaptive pool along one dimension. Bin i covers the elements from
// floor(i * size / count) up to ceil((i + 1) * size / count).
struct Bins {
  Size size;
  Size count;

  // Yes is certain.
  bool are_even() const { return is_multiple(size, count); }
  // The length of the longest, or if the sizes vary at most 1 more.
  Size longest() const;
  Value start(Value bin) const { return bin * size / count; }
  Value end(Value bin) const { return ((bin + 1) * size + (count - 1)) / count; }
};

// Windows with no common stride, as tiles: element (i, t) of `index`, which is int64 [count, taps],
// says which element along `dim` becomes element i * taps + t. Indices are clamped.
Value gather_tiles(Value x, std::int64_t dim, Value index);
// A table [count, taps], to broadcast against such tiles in a value of the given rank.
Value along_tiles(Value table, std::int64_t dim, std::size_t rank);
// The sum of each tile of `taps` elements along `dim`.
Value sum_tiles(Value x, std::int64_t dim, Size taps);

}  // namespace weft::ir::ops
