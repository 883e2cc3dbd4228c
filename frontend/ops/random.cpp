// Random draws.
#include <weft/ops.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <vector>

#include "frontend/ops/like.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/promotion.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"
#include "tracer/ir/result_types.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"

namespace weft {
namespace {

using dispatch::Operand;
using ops::like;

// Records an op whose last operands are a seed and an offset. It takes a counter for each element
// of `counters`, or by default of the result, once it is known that the op accepts the call, so
// that a refused draw leaves the generator as it was.
template <ir::OpName Name>
Tensor draw(std::vector<Operand> operands, const ir::Attributes& attributes, Device device = {},
            const std::optional<Shape>& counters = std::nullopt) {
  const ir::Op& op = ir::table_op<Name>();
  std::vector<ir::TensorType> types(operands.size() + 2, {DType::Int64, {}});
  std::ranges::transform(operands, types.begin(), &Operand::type);
  const ir::TensorType result = ir::result_types(op, types, attributes)->front();
  if (detail::skips_initialization()) {
    for (const Operand& operand : operands) {
      if (operand.tensor != nullptr && device.is_cpu()) device = operand.tensor->device();
    }
    return detail::make_unset(result, device);
  }
  const auto [seed, offset] = dispatch::reserve_random(counters.value_or(result.shape).numel());
  operands.insert(operands.end(), {seed, offset});
  return dispatch::apply(op, operands, attributes, device);
}

// The same, for a new tensor.
template <ir::OpName Name>
Tensor draw_new(std::initializer_list<Operand> operands, const Shape& shape,
                const TensorOptions& options, DType default_dtype = DType::Float32) {
  Tensor made = draw<Name>(operands, {options.dtype.value_or(default_dtype), shape},
                           options.device.value_or(Device::cpu()));
  if (options.requires_grad) made.requires_grad_();
  return made;
}

// Whether `dtype` has every integer from `least` to `greatest`. A real type that holds two
// neighbours holds every integer nearer to 0.
bool holds_all(DType dtype, std::int64_t least, std::int64_t greatest) {
  const auto holds = [&](std::int64_t value) {
    return round_to(DType::Int64, round_to(dtype, value)) == Number(value);
  };
  return holds(least) && holds(greatest) &&
         (least == greatest || (holds(least + 1) && holds(greatest - 1)));
}

Scalar checked_std(double std) {
  if (!(std >= 0)) fail("normal: std must not be negative, but is {}", std);
  return std;
}

}  // namespace

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return draw_new<"rand">({}, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return draw_new<"randn">({}, shape, options);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options) {
  std::int64_t range = 0;
  if (low >= high) fail("randint: low={} must be less than high={}", low, high);
  if (__builtin_sub_overflow(high, low, &range)) {
    fail("randint: the range from {} to {} must have fewer than 2^63 values", low, high);
  }
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (!holds_all(dtype, low, high - 1)) {
    fail("randint: {} cannot hold the range from {} to {}", dtype, low, high);
  }
  return draw_new<"randint">({Scalar(low), Scalar(range)}, shape, options, dtype);
}

Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, options);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return rand(input.shape(), all); });
}

Tensor randn_like(const Tensor& input, const TensorOptions& options) {
  return like(input, options, [&](const TensorOptions& all) { return randn(input.shape(), all); });
}

Tensor randint_like(const Tensor& input, std::int64_t low, std::int64_t high,
                    const TensorOptions& options) {
  return like(input, options,
              [&](const TensorOptions& all) { return randint(low, high, input.shape(), all); });
}

Tensor randint_like(const Tensor& input, std::int64_t high, const TensorOptions& options) {
  return randint_like(input, 0, high, options);
}

Tensor randperm(std::int64_t n, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (n > 1 && !holds_all(dtype, 0, n - 1)) {
    fail("randperm: {} cannot hold every integer below {}", dtype, n);
  }
  return draw_new<"randperm">({}, {n}, options, dtype);
}

Tensor bernoulli(const Tensor& input) { return draw<"bernoulli">({input}, {}); }

Tensor bernoulli(const Tensor& input, double p) {
  detail::check_fraction("bernoulli", "p", p);
  return like(input, {}, [&](const TensorOptions& all) {
    return draw_new<"fixed_bernoulli">({Scalar(p)}, input.shape(), all);
  });
}

Tensor normal(const Tensor& mean, const Tensor& std) {
  const std::optional<Shape> shape = ir::broadcast_shapes(mean.shape(), std.shape());
  if (!shape) fail("normal: mean {} and std {} do not broadcast", mean.shape(), std.shape());
  return draw<"normal">({mean, std}, {ops::result_type(mean, std), *shape, true});
}

Tensor normal(const Tensor& mean, double std) {
  return draw<"normal">({mean, checked_std(std)}, {mean.dtype(), mean.shape(), false});
}

Tensor normal(double mean, const Tensor& std) {
  return draw<"normal">({Scalar(mean), std}, {std.dtype(), std.shape(), true});
}

Tensor normal(double mean, double std, const Shape& shape, const TensorOptions& options) {
  return draw<"normal">({Scalar(mean), checked_std(std)},
                        {options.dtype.value_or(DType::Float32), shape, false},
                        options.device.value_or(Device::cpu()))
      .requires_grad_(options.requires_grad);
}

Tensor exponential(const Shape& shape, double lambd, const TensorOptions& options) {
  if (!(lambd > 0)) fail("exponential: lambd must be positive, but is {}", lambd);
  return draw_new<"exponential">({Scalar(lambd)}, shape, options);
}

Tensor multinomial(const Tensor& input, std::int64_t num_samples,
                   const MultinomialOptions& options) {
  // One sample is the same either way, and a race needs no running sum.
  if (options.replacement && num_samples > 1)
    return draw<"multinomial_with_replacement">({input}, {num_samples});
  return draw<"multinomial">({input}, {num_samples}, {}, input.shape());
}

}  // namespace weft
