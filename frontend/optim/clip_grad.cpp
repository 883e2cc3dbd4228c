#include <weft/clip_grad.h>
#include <weft/guards.h>
#include <weft/ops.h>

#include <cmath>
#include <functional>

#include "frontend/ops/record.h"
#include "frontend/optim/gradients.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"
#include "runtime/types/number.h"

namespace weft::nn {
namespace {

Tensor total_norm(const std::vector<Tensor>& gradients, double p) {
  const auto widened = [](const Tensor& x) { return x.to(compute_type(x.dtype())); };
  if (std::isinf(p)) {
    return optim::measure_all(
        gradients, [&](const Tensor& x) { return widened(x).abs().amax(); },
        [](const Tensor& a, const Tensor& b) { return maximum(a, b); });
  }
  const auto power = [&](const Tensor& x) {
    return p == 2 ? square(x) : p == 1 ? abs(x) : pow(abs(x), p);
  };
  const Tensor total = optim::measure_all(
      gradients, [&](const Tensor& x) { return power(widened(x)).sum(); }, std::plus());
  return p == 2 ? sqrt(total) : p == 1 ? total : pow(total, 1 / p);
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm,
                       const ClipGradNormOptions& options) {
  detail::check_at_least("clip_grad_norm_", "max_norm", max_norm, 0);
  if (!(options.norm_type > 0)) {
    fail("clip_grad_norm_: norm_type must be above 0, not {}", options.norm_type);
  }
  const std::vector<Tensor> gradients = optim::gradients_of("clip_grad_norm_", parameters);
  if (gradients.empty()) return zeros({});
  const NoGradGuard no_grad;
  Tensor norm;
  dispatch::as_one_program([&] {
    norm = total_norm(gradients, options.norm_type);
    const Tensor factor =
        ops::record<"clip_factor">({norm, Scalar(max_norm)}, {options.error_if_nonfinite});
    for (const Tensor& gradient : gradients) gradient.mul_(factor.to(gradient.device()));
  });
  return norm;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  detail::check_at_least("clip_grad_value_", "clip_value", clip_value, 0);
  const std::vector<Tensor> gradients = optim::gradients_of("clip_grad_value_", parameters);
  const NoGradGuard no_grad;
  dispatch::as_one_program([&] {
    for (const Tensor& gradient : gradients) {
      dispatch::assign("clip_grad_value_", gradient, clamp(gradient, -clip_value, clip_value));
    }
  });
}

}  // namespace weft::nn
