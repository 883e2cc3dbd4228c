#include "frontend/io/strides.h"

#include <weft/ops.h>

#include <algorithm>
#include <functional>

#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"
#include "runtime/types/sizes.h"

namespace weft::io {

Reach reach_of(std::string_view what, const Shape& shape, const Dims& strides, DType dtype) {
  Reach reach;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    std::int64_t distance = 0;
    const std::int64_t steps = (shape[dim] - 1) * (strides[dim] < 0 ? -1 : 1);
    if (__builtin_mul_overflow(steps, strides[dim], &distance) ||
        __builtin_add_overflow(reach.count, distance, &reach.count) ||
        fault_in_sizes({reach.count}, dtype)) {
      fail("{}: the strides {} are too large", what, strides);
    }
    if (strides[dim] < 0) reach.before += distance;
  }
  return reach;
}

std::optional<Layout> dense_layout(const Shape& shape, const Dims& strides) {
  Layout layout = Layout::row_major(shape.size());
  const auto fits = [&] {
    const Dims dense = layout.strides(shape);
    return std::ranges::all_of(layout.order, [&](std::int64_t dim) {
      return shape[dim] == 1 || dense[dim] == strides[dim];
    });
  };
  if (fits()) return layout;
  std::ranges::stable_sort(layout.order, std::greater(),
                           [&](std::int64_t dim) { return strides[dim]; });
  return fits() ? std::optional(layout) : std::nullopt;
}

Tensor gather_strided(const Tensor& all, std::int64_t first, const Shape& shape,
                      const Dims& strides) {
  Tensor result;
  dispatch::as_one_program([&] {
    const TensorOptions here{.device = all.device()};
    Tensor index = full({}, first, here);
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      index = index.unsqueeze(-1) + arange(shape[dim], here) * strides[dim];
    }
    result = all.gather(0, index.flatten()).reshape(shape).clone();
  });
  return result;
}

}  // namespace weft::io
