#include "frontend/tensor/numbers.h"

#include <weft/guards.h>
#include <weft/ops.h>

#include <cmath>
#include <string>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/promotion.h"
#include "runtime/base/check.h"
#include "runtime/types/number_range.h"
#include "tracer/ops/common/math.h"

namespace weft::ops {
namespace {

std::string text_of(Number value) {
  return std::visit([](auto held) { return format_text("{}", held); }, value);
}

}  // namespace

void refuse_number(std::string_view op, Number value, DType dtype) {
  const bool real = is_floating_point(dtype);
  fail("{}: {} does not fit {}, whose range is {} to {}", op, text_of(value), dtype,
       text_of(real ? -largest_finite(dtype) : ir::lowest(dtype)),
       text_of(real ? largest_finite(dtype) : ir::highest(dtype)));
}

Scalar as_any_number(std::string_view /*op*/, Scalar value, DType /*dtype*/) {
  return value.is_floating_point() || value.fits<std::int64_t>() ? value : value.to<double>();
}

Scalar as_element(std::string_view op, Scalar value, DType dtype) {
  // Most numbers take this way, which saves a twentieth of the time to record an op.
  constexpr double kFitsEveryReal = 65504;
  if (is_floating_point(dtype) && std::abs(value.to<double>()) <= kFitsEveryReal) return value;
  value = as_any_number(op, value, dtype);
  const Number number = dispatch::Operand(value).number;
  if (!fits(dtype, number)) refuse_number(op, number, dtype);
  return value;
}

Scalar as_element(std::string_view op, Scalar value, const Tensor& tensor) {
  return tensor.defined() ? as_element(op, value, tensor.dtype()) : value;
}

void check_narrowing(std::string_view op, const Tensor& value, DType dtype, Narrowing how) {
  if (!value.defined() || value.dim() != 0 || value.dtype() == dtype || dtype == DType::Bool)
    return;
  const DType target = how.exact ? compute_type(dtype) : dtype;
  const bool may_overflow =
      is_integer(target)
          ? is_integer(value.dtype()) && promote_types(value.dtype(), target) != target
          : target == DType::Float16 && value.dtype() != DType::Bool;
  if (!may_overflow) return;
  const NoGradGuard no_grad;
  dispatch::as_one_program([&] {
    Tensor fits;
    if (!is_integer(target)) {
      fits = isinf(value) | ~isinf(value.to(target));
    } else if (how.wraps) {
      fits = abs(value.to(DType::Int64)) < std::int64_t{1} << 8 * element_size(target);
    } else {
      fits = value.to(target).to(DType::Int64) == value.to(DType::Int64);
    }
    const dispatch::Operand operands[] = {fits, value};
    dispatch::apply_all(ir::primitive_op(ir::Primitive::Check), operands,
                        {format_text("{}: {{}} does not fit {}", op, target)});
  });
}

Scalar as_operand(std::string_view op, Scalar value, DType dtype) {
  return as_element(op, value, compute_type(dtype));
}

Scalar as_wrapping_operand(std::string_view op, Scalar value, DType dtype) {
  if (!is_integer(dtype)) return as_operand(op, value, dtype);
  const auto real = value.to<double>();
  if (std::isfinite(real) && real != std::trunc(real)) {
    fail("{}: {} does not fit {}, which has no fractions", op, real, dtype);
  }
  if (dtype == DType::Int64 && value.is_integral() && real > 0) {
    return static_cast<std::int64_t>(value.to<std::uint64_t>());
  }
  const auto bits = static_cast<int>(8 * element_size(dtype));
  return bits < 64 && std::abs(real) < std::ldexp(1.0, bits) ? value : as_element(op, value, dtype);
}

Extremes values_between(std::string_view op, DType dtype, double low, double high,
                        bool includes_high) {
  Extremes found{as_real(round_to(dtype, low)), as_real(round_to(dtype, high))};
  if (low == high) return found;
  if (found.least < low) found.least = next_up(dtype, found.least);
  if (includes_high ? found.greatest > high : found.greatest >= high) {
    found.greatest = next_down(dtype, found.greatest);
  }
  if (found.least > found.greatest) {
    fail("{}: {} has no value between {} and {}", op, dtype, low, high);
  }
  return found;
}

}  // namespace weft::ops
