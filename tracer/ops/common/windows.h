// Where a pool's windows lie, for any number of spatial dimensions.
#pragma once

#include "tracer/ops/common/definition.h"

namespace weft::ir::ops {

// The lists have an entry for each of `dims`, and mean what they do to the Unfold primitive.
struct Windows {
  Dims dims;
  Dims window;
  Dims stride;
  Dims dilation;
  Dims padding;  // Before the first element.
  Dims count;

  // From PyTorch's `kernel_size`, `stride`, `padding` and `ceil_mode`.
  static Windows pytorch(const Call& call, std::size_t rank, const Dims& dilation);
  // From tensorflow_attributes().
  static Windows tensorflow(const Call& call, std::size_t rank);

  // As the attributes of an op, and back.
  static std::vector<AttributeSpec> specs();
  static Windows from(const Attributes& attributes);
  Attributes attributes() const;

  // `x` with a dimension appended for each window dimension.
  Value unfold(Value x, Number fill) const;
  // The adjoint, into the given shape.
  Value fold(Value cells, const Shape& shape) const;
  // The dimensions that unfold() appends to a value of the given rank.
  Dims cell_dims(std::size_t rank) const { return dim_range(rank, rank + dims.size()); }
  // The index of each window's first cell along `dims[j]`, negative in the padding.
  Value starts(Builder& builder, std::size_t j, const Type& type) const;
  // Whether some window reaches more than `margin` outside `size` elements along `dims[j]`.
  bool overhangs(std::size_t j, std::int64_t size, std::int64_t margin = 0) const;
};

// `pool_size`, `strides`, `padding` ("valid", "same", "same_lower" or "explicit"),
// `padding_before`, `padding_after` and `channels_last`.
std::vector<AttributeSpec> tensorflow_attributes();

// The input's spatial dimensions. It may have a batch dimension or not.
Dims spatial_dims(const Call& call, std::size_t rank, bool channels_last = false);

}  // namespace weft::ir::ops
