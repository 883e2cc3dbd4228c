// Checking the sizes and dimensions that users give.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/types/sizes.h"

namespace weft::detail {

// `dim` counted from the front. As in PyTorch, a scalar takes 0 and -1.
inline std::int64_t wrap_dim(std::string_view name, std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim < -count || dim >= count) {
    fail("{}: dimension {} is out of range; expected {} to {}", name, dim, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

// The dimension `dim` of a tensor that must have one.
inline std::int64_t existing_dim(std::string_view name, std::int64_t dim, const Shape& shape) {
  if (shape.empty()) fail("{}: the tensor has no dimensions", name);
  return wrap_dim(name, dim, shape.size());
}

// Each of `dims` counted from the front. None may come twice.
inline Dims distinct_dims(std::string_view name, const Dims& dims, std::size_t rank) {
  Dims wrapped;
  for (const std::int64_t given : dims) {
    const std::int64_t dim = wrap_dim(name, given, rank);
    if (std::ranges::count(wrapped, dim) != 0) fail("{}: {} repeats dimension {}", name, dims, dim);
    wrapped.push_back(dim);
  }
  return wrapped;
}

// Throws unless no size is negative, and the bytes of such a tensor can be counted.
inline void check_sizes(std::string_view name, const Shape& shape) {
  if (const auto fault = fault_in_sizes(shape, DType::Float64)) fail("{}: {}", name, *fault);
}

// `shape` with its -1, if it has one, worked out.
inline Shape resolve_shape(std::string_view name, const Shape& shape, const Shape& source) {
  Shape known = shape;
  const auto unknown = std::ranges::find(known, -1);
  if (std::ranges::count(shape, -1) > 1) fail("{}: only one size of {} may be -1", name, shape);
  if (unknown != known.end()) *unknown = 1;
  check_sizes(name, known);
  if (unknown != known.end()) {
    if (known.numel() == 0) fail("{}: the -1 in {} could be any size", name, shape);
    *unknown = source.numel() / known.numel();
  }
  if (known.numel() != source.numel()) {
    fail("{}: the shape {} does not fit the {} elements of {}", name, shape, source.numel(),
         source);
  }
  return known;
}

}  // namespace weft::detail
