// The shapes that a tensor can have.
#pragma once

#include <weft/dtype.h>
#include <weft/shape.h>

#include <optional>
#include <string>

namespace weft {

// Why no tensor can have this shape, if so: a negative size, or more bytes than an offset counts.
std::optional<std::string> fault_in_sizes(const Shape& shape, DType dtype);

}  // namespace weft
