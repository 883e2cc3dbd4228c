#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <cstddef>
#include <string>

#include "runtime/base/check.h"

namespace weft::ir {

// All that the IR knows about a value. A graph runs on one device, and layout is the compiler's.
struct Type {
  DType dtype = DType::Float32;
  Shape shape;

  std::size_t rank() const { return shape.size(); }
  std::size_t bytes() const {
    return static_cast<std::size_t>(shape.numel()) * element_size(dtype);
  }

  friend bool operator==(const Type&, const Type&) = default;
};

// "float32[8, 3]".
inline std::string to_string(const Type& type) {
  return format_text("{}{}", type.dtype, type.shape);
}

}  // namespace weft::ir

template <>
inline constexpr bool weft::kFormatsAsString<weft::ir::Type> = true;
