#include "runtime/types/sizes.h"

#include <algorithm>
#include <cstdint>

#include "runtime/base/check.h"

namespace weft {

std::optional<std::string> fault_in_sizes(const Shape& shape, DType dtype) {
  auto bytes = static_cast<std::int64_t>(element_size(dtype));
  for (const std::int64_t size : shape) {
    if (size < 0) return format_text("the shape {} has a negative size", shape);
    // Strides multiply the other sizes even where one is 0.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      return format_text("the shape {} is too large", shape);
    }
  }
  return std::nullopt;
}

}  // namespace weft
