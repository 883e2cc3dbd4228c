#include "frontend/tensor/promotion.h"

#include <weft/guards.h>

namespace weft::ops {
namespace {

int kind(DType dtype) {
  if (is_floating_point(dtype)) return 2;
  return dtype == DType::Bool ? 0 : 1;
}

bool is_castable(const Tensor& tensor) {
  return tensor.defined() && tensor.is_floating_point() && tensor.dtype() != DType::Float64;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (kind(a) != kind(b)) return kind(a) > kind(b) ? a : b;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  // float16 with bfloat16, or uint8 with int8.
  return is_floating_point(a) ? DType::Float32 : DType::Int16;
}

void Promotion::add(const Tensor& tensor) {
  if (tensor.defined()) add(tensor.dim() > 0 ? 0 : 1, tensor.dtype());
}

void Promotion::add(Scalar number) {
  if (number.is_floating_point()) return add(2, DType::Float32);
  add(2, number.is_bool() ? DType::Bool : DType::Int64);
}

void Promotion::add(std::size_t tier, DType dtype) {
  tiers_[tier] = promote_types(tiers_[tier].value_or(dtype), dtype);
}

DType Promotion::result() const {
  DType result = DType::Bool;
  for (const std::optional<DType> dtype : tiers_) {
    if (dtype && kind(*dtype) > kind(result)) result = *dtype;
  }
  return result;
}

Tensor autocast_down(const Tensor& tensor) {
  const std::optional<DType> dtype = autocast_dtype();
  return dtype && is_castable(tensor) ? tensor.to(*dtype) : tensor;
}

Tensor autocast_up(const Tensor& tensor) {
  return autocast_dtype() && is_castable(tensor) ? tensor.to(DType::Float32) : tensor;
}

}  // namespace weft::ops
