// New tensors, random ones included.
#include <weft/ops.h>

#include <cmath>
#include <vector>

#include "frontend/ops/promotion.h"
#include "frontend/ops/record.h"
#include "runtime/check.h"
#include "tracer/result_types.h"

namespace weft {
namespace {

template <ir::OpName Name>
Tensor create(std::initializer_list<dispatch::Operand> operands, const Shape& shape,
              const TensorOptions& options, DType default_dtype = DType::Float32) {
  Tensor made = ops::record<Name>(operands, {options.dtype.value_or(default_dtype), shape},
                                  options.device.value_or(Device::cpu()));
  if (options.requires_grad) made.requires_grad_();
  return made;
}

// What `make` gives for `input`'s dtype and device, where `options` names none, stored as it is.
template <typename Make>
Tensor like(const Tensor& input, const TensorOptions& options, const Make& make) {
  const TensorOptions all{.dtype = options.dtype.value_or(input.dtype()),
                          .device = options.device.value_or(input.device())};
  const Tensor result = dispatch::stored_like(input, [&] { return make(all); });
  return result.requires_grad_(options.requires_grad);
}

// Takes a counter for each element, once it is known that the op accepts the call, so that a
// refused draw leaves the generator as it was. The op's operands are all integers.
template <ir::OpName Name>
dispatch::RandomDraw reserve(const Shape& shape, DType dtype, std::size_t operand_count = 2) {
  const std::vector<ir::Type> operands(operand_count, {DType::Int64, {}});
  ir::result_types(ir::table_op<Name>(), operands, {dtype, shape});
  return dispatch::reserve_random(shape.numel());
}

bool holds(DType dtype, std::int64_t value) {
  return as_real(round_to(dtype, value)) == static_cast<double>(value);
}

// ceil(distance / step), without overflow.
std::uint64_t count_steps(std::int64_t start, std::int64_t end, std::int64_t step) {
  const auto from = static_cast<std::uint64_t>(start);
  const auto to = static_cast<std::uint64_t>(end);
  const auto stride = static_cast<std::uint64_t>(step);
  if (start == end) return 0;
  return step > 0 ? (to - from - 1) / stride + 1 : (from - to - 1) / -stride + 1;
}

}  // namespace

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return create<"zeros">({}, shape, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return create<"ones">({}, shape, options);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return create<"full">({value}, shape, options, ops::result_type(value));
}

Tensor zeros_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return zeros(input.shape(), all); });
}

Tensor ones_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return ones(input.shape(), all); });
}

Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options) {
  return like(input, options,
              [&](const TensorOptions& all) { return full(input.shape(), value, all); });
}

Tensor arange(Scalar end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor arange(Scalar start, Scalar end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  const auto from = start.to<double>();
  const auto by = step.to<double>();
  const double steps = (end.to<double>() - from) / by;
  if (!(steps >= 0 && steps < 0x1p62)) {
    fail("arange: steps of {} do not lead from {} to {}", by, from, end.to<double>());
  }
  if (is_floating_point(ops::result_type(start, end, step))) {
    const auto length = static_cast<std::int64_t>(std::ceil(steps));
    return create<"arange">({Scalar(from), Scalar(by)}, {length}, options);
  }
  const std::uint64_t length =
      count_steps(start.to<std::int64_t>(), end.to<std::int64_t>(), step.to<std::int64_t>());
  return create<"arange">({start, step}, {length}, options, DType::Int64);
}

Tensor eye(std::int64_t n, const TensorOptions& options) {
  return create<"eye">({}, {n, n}, options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  const auto [seed, offset] = reserve<"rand">(shape, options.dtype.value_or(DType::Float32));
  return create<"rand">({seed, offset}, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  const auto [seed, offset] = reserve<"randn">(shape, options.dtype.value_or(DType::Float32));
  return create<"randn">({seed, offset}, shape, options);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options) {
  std::int64_t range = 0;
  if (low >= high) fail("randint: low={} must be less than high={}", low, high);
  if (__builtin_sub_overflow(high, low, &range)) {
    fail("randint: the range from {} to {} must have fewer than 2^63 values", low, high);
  }
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (!holds(dtype, low) || !holds(dtype, high - 1)) {
    fail("randint: {} cannot hold the range from {} to {}", dtype, low, high);
  }
  const auto [seed, offset] = reserve<"randint">(shape, dtype, 4);
  return create<"randint">({Scalar(low), Scalar(range), seed, offset}, shape, options, dtype);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return rand(input.shape(), all); });
}

Tensor randn_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return randn(input.shape(), all); });
}

}  // namespace weft
