#include <weft/geometry.h>

#include <array>
#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"

namespace weft {

using ops::autocast_up;
using ops::record;

Tensor cross(const Tensor& input, const Tensor& other, std::int64_t dim) {
  return record<"cross">({autocast_up(input), autocast_up(other)}, {dim});
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) {
  return record<"cdist">({autocast_up(x1), autocast_up(x2)}, {p});
}

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  constexpr std::array kModes = {"linear", "nearest", "cubic"};
  constexpr std::array kPaddings = {"zeros", "border", "reflection"};
  return record<"grid_sample">(
      {autocast_up(input), autocast_up(grid)},
      {std::string(kModes.at(static_cast<std::size_t>(options.mode))),
       std::string(kPaddings.at(static_cast<std::size_t>(options.padding_mode))),
       options.align_corners});
}

Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  return record<"affine_grid">({autocast_up(theta)}, {size, options.align_corners});
}

}  // namespace weft
