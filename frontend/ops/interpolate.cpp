#include <weft/interpolate.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"
#include "tracer/ir/shape_rules.h"

namespace weft {
namespace {

std::string name_of(InterpolationMode mode) {
  switch (mode) {
    case InterpolationMode::Nearest: return "nearest";
    case InterpolationMode::NearestExact: return "nearest-exact";
    case InterpolationMode::Linear: return "linear";
    case InterpolationMode::Bilinear: return "bilinear";
    case InterpolationMode::Bicubic: return "bicubic";
    case InterpolationMode::Trilinear: return "trilinear";
    case InterpolationMode::Lanczos: return "lanczos";
    case InterpolationMode::Area: break;
  }
  return "area";
}

struct Scaled {
  Dims sizes;
  // One of these two is empty. Whole factors are exact at every size, and so need no operand.
  Dims multiples;
  std::vector<double> factors;
};

// An input of a wrong rank gives no sizes, and is left for the op to refuse.
Scaled scale(const Tensor& input, std::vector<double> factors) {
  if (!input.defined() || input.dim() < 3 || input.dim() > 5) return {};
  const auto rank = static_cast<std::size_t>(input.dim() - 2);
  if (factors.size() == 1) factors.resize(rank, factors[0]);
  if (factors.size() != rank) {
    fail(
        "interpolate: scale_factor must be one number, or one for each of the {} spatial "
        "dimensions, but has {}",
        rank, factors.size());
  }
  Scaled scaled;
  for (std::size_t j = 0; j < rank; ++j) {
    const double size = static_cast<double>(input.shape()[j + 2]) * factors[j];
    if (!(factors[j] > 0 && size <= ir::shape_rules::kMaxWindowSetting)) {
      fail("interpolate: scale_factor must be positive and give a size of at most {}, but is {}",
           ir::shape_rules::kMaxWindowSetting, factors[j]);
    }
    scaled.sizes.push_back(static_cast<std::int64_t>(size));
  }
  const auto is_whole = [](double factor) {
    return factor == std::floor(factor) && factor < 0x1p31;
  };
  if (!std::ranges::all_of(factors, is_whole)) return {scaled.sizes, {}, factors};
  for (const double factor : factors) scaled.multiples.push_back(static_cast<std::int64_t>(factor));
  return scaled;
}

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const bool by_size = !options.size.empty();
  if (by_size != options.scale_factor.values.empty()) {
    fail("interpolate: give either size or scale_factor");
  }
  if (by_size && options.recompute_scale_factor) {
    fail("interpolate: recompute_scale_factor needs scale_factor, not size");
  }
  const Scaled scaled =
      by_size ? Scaled{ops::as_dims(options.size)} : scale(input, options.scale_factor.values);
  const Tensor x = options.mode == InterpolationMode::Area ? input : ops::autocast_up(input);
  std::vector<dispatch::Operand> operands{x};
  if (!options.recompute_scale_factor) {
    for (const double factor : scaled.factors) operands.emplace_back(Scalar(factor));
  }
  return dispatch::apply(ir::table_op<"interpolate">(), operands,
                         {scaled.sizes, scaled.multiples, name_of(options.mode),
                          options.align_corners, options.antialias});
}

}  // namespace weft
