// The methods that fill a tensor in place. Those that apply an op to it are in ops/methods.cpp.
#include <weft/ops.h>
#include <weft/tensor.h>

#include <cmath>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/tensor_impl.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/op_table.h"

namespace weft {
namespace {

using dispatch::update;

// The options for random numbers that are to fill `target`. Half types are scaled before they are
// rounded.
TensorOptions draws_for(const char* name, const Tensor& target) {
  if (!target.is_floating_point()) {
    fail("{}: expected a floating-point tensor, but got {}", name, target.dtype());
  }
  return {.dtype = compute_type(target.dtype()), .device = target.device()};
}

}  // namespace

Tensor Tensor::copy_(const Tensor& source, std::source_location at) const {
  const Shape& from = detail::impl_of(source, "copy_").shape();
  const Shape& to = detail::impl_of(*this, "copy_").shape();
  if (ir::broadcast_shapes(from, to) != to) {
    fail("copy_: the source's shape {} does not broadcast to {}", from, to);
  }
  return update("copy_", *this, [&] {
    const Tensor local = source.to(device(), at);
    return dispatch::apply(ir::table_op<"copy">(), {local}, {dtype(), shape()});
  });
}

Tensor Tensor::fill_(Scalar value) const {
  ops::as_element("fill_", value, *this);
  return update("fill_", *this,
                [&] { return full(shape(), value, {.dtype = dtype(), .device = device()}); });
}

Tensor Tensor::fill_(const Tensor& value, std::source_location at) const {
  const Shape& given = detail::impl_of(value, "fill_").shape();
  if (!given.empty()) fail("fill_: value must be a scalar, but is {}", given);
  ops::check_narrowing("fill_", value, detail::impl_of(*this, "fill_").dtype());
  return copy_(value, at);
}

Tensor Tensor::zero_() const {
  return update("zero_", *this,
                [&] { return zeros(shape(), {.dtype = dtype(), .device = device()}); });
}

Tensor Tensor::uniform_(double from, double to) const {
  if (!(from <= to)) fail("uniform_: from must not exceed to, but they are {} and {}", from, to);
  return update("uniform_", *this, [&] {
    const TensorOptions options = draws_for("uniform_", *this);
    for (const double bound : {from, to}) ops::as_element("uniform_", bound, dtype());
    if (!std::isfinite(to - from)) fail("uniform_: the range from {} to {} is too wide", from, to);
    const Scalar width = ops::as_operand("uniform_", to - from, dtype());
    const ops::Extremes range =
        ops::values_between("uniform_", dtype(), from, to, /*includes_high=*/false);
    const Tensor rounded = (rand(shape(), options) * width + from).to(dtype());
    // The least value is nearest to only half as many draws as the others. Those that rounded out
    // of the range make up for that.
    return where(rounded > range.greatest, range.least, rounded.clamp_min(range.least));
  });
}

Tensor Tensor::normal_(double mean, double std) const {
  if (!(std >= 0)) fail("normal_: std must not be negative, but is {}", std);
  return update("normal_", *this,
                [&] { return randn(shape(), draws_for("normal_", *this)) * std + mean; });
}

Tensor Tensor::exponential_(double lambd) const {
  return update("exponential_", *this, [&] {
    TensorOptions options = draws_for("exponential_", *this);
    options.dtype = dtype();  // The op rounds by itself, and never to 0.
    return exponential(shape(), lambd, options);
  });
}

Tensor Tensor::bernoulli_(double p) const {
  return update("bernoulli_", *this, [&] { return bernoulli(p); });
}

Tensor Tensor::bernoulli_(const Tensor& p) const {
  return update("bernoulli_", *this, [&] { return p.expand(shape()).bernoulli().to(dtype()); });
}

Tensor Tensor::random_(std::int64_t from, std::int64_t to) const {
  return update("random_", *this, [&] { return randint_like(*this, from, to); });
}

}  // namespace weft
