// Tensors that another library has laid out, with any strides.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/types/layout.h"

namespace weft::io {

// The elements that a tensor reaches, counted from its first.
struct Reach {
  std::int64_t before = 0;
  std::int64_t count = 1;
};

// Of a tensor that is not empty. Throws, naming it `what`, if the bytes cannot be counted.
Reach reach_of(std::string_view what, const Shape& shape, const Dims& strides, DType dtype);

// The layout that has these strides, unless they leave gaps, repeat elements or run backwards.
std::optional<Layout> dense_layout(const Shape& shape, const Dims& strides);

// The elements of the vector `all` at `first` plus each multiple of `strides`.
Tensor gather_strided(const Tensor& all, std::int64_t first, const Shape& shape,
                      const Dims& strides);

}  // namespace weft::io
