// What the formats share: shapes that come from outside, and runs of elements.
#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/io/source.h"
#include "runtime/base/file.h"
#include "runtime/memory/memory.h"
#include "runtime/types/layout.h"

namespace weft::io {

// `what` names the array in errors.

// Throws above NumPy's limit of 64 dimensions.
void check_rank(std::string_view what, std::size_t rank);

// Throws unless the bytes of such an array can be counted.
Shape checked_shape(std::string_view what, const std::vector<std::uint64_t>& sizes, DType dtype);

struct StoredArray {
  std::uint64_t offset = 0;
  DType dtype = DType::Float32;
  Shape shape;
  bool column_major = false;
  bool big_endian = false;
  // In elements, and none negative. Empty for an array that is dense in row- or column-major order.
  Dims strides = {};
  // The file's name for a dtype that Weft lacks. Of such an array only the shape is known.
  std::string foreign_dtype = {};
};

// Throws if the array has a dtype that Weft lacks.
void check_readable(std::string_view what, const StoredArray& array);

// The bytes from the array's first element to the end of its last.
std::uint64_t stored_bytes(std::string_view what, const StoredArray& array);

// The caller has checked that `source` is long enough, so a false size allocates nothing.
Tensor read_array(std::string_view what, const Source& source, const StoredArray& array,
                  Device device);

// Row-major and little-endian.
void append_elements(ReplacementFile& file, const Tensor& tensor);

}  // namespace weft::io
