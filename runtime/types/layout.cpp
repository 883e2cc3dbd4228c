#include "runtime/types/layout.h"

#include <algorithm>

namespace weft {

Layout Layout::row_major(std::size_t rank) {
  Layout layout;
  for (std::size_t dim = 0; dim < rank; ++dim) layout.order.push_back(static_cast<int>(dim));
  return layout;
}

Layout Layout::channels_last(std::size_t rank) {
  Layout layout = row_major(rank);
  if (rank > 2) std::rotate(layout.order.begin() + 1, layout.order.begin() + 2, layout.order.end());
  return layout;
}

Dims Layout::strides(const Shape& shape) const {
  Dims result = order;
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    result[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return result;
}

bool same_bytes(const Shape& shape, const Layout& a, const Layout& b) {
  if (shape.numel() == 0) return true;
  const Dims strides_a = a.strides(shape);
  const Dims strides_b = b.strides(shape);
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] > 1 && strides_a[dim] != strides_b[dim]) return false;
  }
  return true;
}

}  // namespace weft
