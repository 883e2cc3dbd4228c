// What all distributions share.
#include <weft/distributions.h>
#include <weft/guards.h>
#include "frontend/distributions/parameters.h"
#include "frontend/ops/record.h"

namespace weft::distributions {

void check_real(std::string_view owner, std::string_view name, const Tensor& parameter) {
  if (!parameter.defined()) fail("{}: {} is an undefined tensor", owner, name);
  if (!parameter.is_floating_point())
    fail("{}: {} must be floating-point, but is {}", owner, name, parameter.dtype());
}

Shape Distribution::extended(const Shape& sample_shape) const {
  Shape shape = sample_shape;
  for (const std::int64_t size : batch_shape_) shape.push_back(size);
  for (const std::int64_t size : event_shape_) shape.push_back(size);
  return shape;
}

Tensor Distribution::sample(const Shape& sample_shape) const {
  const NoGradGuard no_grad;
  return ops::fused([&] { return draw(extended(sample_shape)); });
}

Tensor Reparameterized::rsample(const Shape& sample_shape) const {
  return ops::fused([&] { return draw(extended(sample_shape)); });
}

}  // namespace weft::distributions
