// Checking the sizes and dimensions that users give.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/check.h"
#include "runtime/sizes.h"

namespace weft::detail {

// `dim` counted from the front. As in PyTorch, a scalar takes 0 and -1.
inline std::int64_t wrap_dim(std::string_view name, std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim < -count || dim >= count) {
    fail("{}: dimension {} is out of range; expected {} to {}", name, dim, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

// Throws unless no size is negative, and the bytes of such a tensor can be counted.
inline void check_sizes(std::string_view name, const Shape& shape) {
  if (const auto fault = fault_in_sizes(shape, DType::Float64)) fail("{}: {}", name, *fault);
}

}  // namespace weft::detail
