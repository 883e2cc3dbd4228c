// What new parameters and buffers are made of.
#include "frontend/nn/construction.h"

#include <weft/module.h>
#include <weft/ops.h>

#include <cmath>
#include <utility>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"

namespace weft::nn {
namespace {

thread_local ConstructionOptions construction;

void set_construction(const ConstructionOptions& options) {
  construction = options;
  detail::set_skips_initialization(!options.initialize);
}

DType constructed_dtype(DType given) {
  return is_floating_point(given) ? construction.dtype.value_or(given) : given;
}

Tensor parameter_value(const Tensor& value) {
  const DType dtype = constructed_dtype(value.dtype());
  const Device device = construction.device.value_or(value.device());
  if (!construction.initialize) {
    return detail::make_unset({dtype, value.shape()}, device, dispatch::layout_of(value));
  }
  const Tensor given = value.detach();
  const Tensor converted = given.to(device, dtype);
  return converted.is_same(given) ? given.clone() : converted;
}

Tensor buffer_value(Tensor value, const BufferOptions& options) {
  if (!value.defined()) return value;
  if (!options.persistent && detail::is_unset(value)) {
    fail(
        "Buffer: one that is not persistent is never loaded, so it cannot come from empty(), a "
        "random draw or a parameter while initialisation is skipped");
  }
  const DType dtype = options.persistent ? constructed_dtype(value.dtype()) : value.dtype();
  return value.to(construction.device.value_or(value.device()), dtype);
}

}  // namespace

ConstructionGuard::ConstructionGuard(const ConstructionOptions& options) : previous_(construction) {
  if (options.dtype && !is_floating_point(*options.dtype)) {
    fail("ConstructionGuard: the dtype must be a floating-point one, not {}", *options.dtype);
  }
  set_construction(options);
}

ConstructionGuard::~ConstructionGuard() { set_construction(previous_); }

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : MemberTensor(parameter_value(value)) {
  requires_grad_(requires_grad);
}

Buffer::Buffer(Tensor value, const BufferOptions& options)
    : MemberTensor(buffer_value(std::move(value), options)), persistent_(options.persistent) {}

Parameter initial_parameter(const Shape& shape, std::int64_t fan_in, const Layout& layout) {
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  Parameter parameter(dispatch::with_layout(
      empty(shape, {.dtype = construction.dtype, .device = construction.device}), layout));
  parameter.detach().uniform_(-bound, bound);
  return parameter;
}

Parameter constant_parameter(const Shape& shape, double value) {
  return Parameter(construction.initialize ? full(shape, value) : empty(shape));
}

}  // namespace weft::nn
