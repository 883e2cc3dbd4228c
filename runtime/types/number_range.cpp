#include "runtime/types/number_range.h"

#include <cmath>
#include <limits>

namespace weft {

bool fits(DType dtype, Number value) {
  if (dtype == DType::Bool || dtype == DType::Float64) return true;
  const double real = as_real(value);
  if (is_floating_point(dtype)) {
    return !std::isfinite(real) || std::isfinite(as_real(round_to(dtype, value)));
  }
  // Beyond int64 a real saturates, and so would seem to come through.
  if (std::holds_alternative<double>(value) && !(real >= -0x1p63 && real < 0x1p63)) return false;
  return round_to(dtype, value) == round_to(DType::Int64, value);
}

// The bits of a real count its magnitude.
double next_up(DType dtype, double value) {
  if (value == std::numeric_limits<double>::infinity()) return value;
  std::uint64_t bits = 0;
  if (value != 0) store_element(dtype, &bits, 0, value);
  bits = value < 0 ? bits - 1 : bits + 1;
  return as_real(load_element(dtype, &bits, 0));
}

double next_down(DType dtype, double value) { return -next_up(dtype, -value); }

double largest_finite(DType dtype) {
  return next_down(dtype, std::numeric_limits<double>::infinity());
}

}  // namespace weft
