#pragma once

#include <weft/shape.h>

#include <cstddef>

namespace weft {

// The order in which a dense tensor's dimensions lie in memory, outermost first. NHWC is
// {0, 2, 3, 1}. Every buffer is dense and starts at its first element.
struct Layout {
  Dims order;

  static Layout row_major(std::size_t rank);
  // Dimension 1 innermost: NHWC for activations, OHWI for convolution weights.
  static Layout channels_last(std::size_t rank);

  // The stride of each logical dimension, in elements.
  Dims strides(const Shape& shape) const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

// Whether both layouts put each element of `shape` in the same place. They may still differ in
// where dimensions of size 1 stand.
bool same_bytes(const Shape& shape, const Layout& a, const Layout& b);

}  // namespace weft
