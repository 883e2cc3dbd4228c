#include <weft/functional.h>
#include <weft/guards.h>
#include <weft/jit.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/numbers.h"
#include "frontend/tensor/unset.h"
#include "runtime/base/check.h"

namespace weft::nn::init {
namespace {

struct Fans {
  double in;
  double out;
};

void expect_real(const char* name, const Tensor& tensor) {
  if (!tensor.is_floating_point()) {
    fail("{}: the tensor must be floating-point, but is {}", name, tensor.dtype());
  }
}

void expect_weight(const char* name, const Tensor& tensor) {
  expect_real(name, tensor);
  if (tensor.dim() < 2)
    fail("{}: the tensor needs two dimensions, but is {}", name, tensor.shape());
}

Fans fans_of(const char* name, const Tensor& tensor) {
  expect_weight(name, tensor);
  if (tensor.numel() == 0) return {1, 1};
  const auto count = static_cast<double>(tensor.numel());
  return {count / static_cast<double>(tensor.size(0)), count / static_cast<double>(tensor.size(1))};
}

double xavier_deviation(const char* name, const Tensor& tensor, double gain) {
  const Fans fans = fans_of(name, tensor);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_deviation(const char* name, const Tensor& tensor, const KaimingOptions& options) {
  const Fans fans = fans_of(name, tensor);
  return calculate_gain(options.nonlinearity, options.a) /
         std::sqrt(options.mode == FanMode::FanIn ? fans.in : fans.out);
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation) {
  return uniform_(tensor, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

// Gram and Schmidt's process, on rows that are no more than the columns. On normal draws it gives
// each orthonormal set alike.
Tensor orthonormal_rows(const Tensor& draws) {
  Tensor basis = zeros_like(draws);
  auto add_row = jit([&](std::int64_t index) {
    Tensor row = draws[index];
    // A second pass removes what rounding left of the first.
    for (int pass = 0; pass < 2; ++pass) row = row - matmul(matmul(basis, row), basis);
    basis[index].copy_(row * rsqrt(sum(row * row)));
  });
  for (std::int64_t index = 0; index < draws.size(0); ++index) add_row(index);
  return basis;
}

}  // namespace

Tensor constant_(const Tensor& tensor, Scalar value) {
  tensor.detach().fill_(value);
  return tensor;
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }

Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor eye_(const Tensor& tensor) {
  if (tensor.dim() != 2) fail("eye_: the tensor must be a matrix, but is {}", tensor.shape());
  tensor.detach().copy_(eye(tensor.size(0), tensor.size(1), {.device = tensor.device()}));
  return tensor;
}

Tensor uniform_(const Tensor& tensor, double a, double b) {
  tensor.detach().uniform_(a, b);
  return tensor;
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  tensor.detach().normal_(mean, std);
  return tensor;
}

Tensor trunc_normal_(const Tensor& tensor, const TruncNormalOptions& options) {
  const auto [mean, deviation, a, b] = options;
  expect_real("trunc_normal_", tensor);
  if (!(deviation > 0)) fail("trunc_normal_: std must be positive, but is {}", deviation);
  // Further out, erf() is too close to 1 to be inverted.
  constexpr double kReach = 6;
  if (!(a <= b && a <= mean + kReach * deviation && b >= mean - kReach * deviation)) {
    fail("trunc_normal_: a={} and b={} must ascend, and come within {} deviations of the mean", a,
         b, kReach);
  }
  const double width = deviation * std::numbers::sqrt2;
  const double last = std::nextafter(1.0, 0.0);
  const double low = std::erf((a - mean) / width);
  const double high = std::erf((b - mean) / width);
  const ops::Extremes range =
      ops::values_between("trunc_normal_", tensor.dtype(), a, b, /*includes_high=*/true);
  dispatch::as_one_program([&] {
    const Tensor level = rand_like(tensor, {.dtype = DType::Float64}) * (high - low) + low;
    const Tensor draws = erfinv(clamp(level, -last, last)) * width + options.mean;
    tensor.detach().copy_(clamp(draws, range.least, range.greatest));
  });
  return tensor;
}

double calculate_gain(Nonlinearity nonlinearity, std::optional<double> param) {
  const double slope = param.value_or(0.01);
  switch (nonlinearity) {
    case Nonlinearity::Tanh: return 5.0 / 3;
    case Nonlinearity::ReLU: return std::numbers::sqrt2;
    case Nonlinearity::LeakyReLU: return std::sqrt(2 / (1 + slope * slope));
    case Nonlinearity::SELU: return 0.75;
    default: return 1;
  }
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with_deviation(tensor, xavier_deviation("xavier_uniform_", tensor, gain));
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return normal_(tensor, 0, xavier_deviation("xavier_normal_", tensor, gain));
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with_deviation(tensor, kaiming_deviation("kaiming_uniform_", tensor, options));
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return normal_(tensor, 0, kaiming_deviation("kaiming_normal_", tensor, options));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  expect_weight("orthogonal_", tensor);
  if (tensor.numel() == 0) return tensor;
  if (detail::skips_initialization()) return normal_(tensor);  // Leaves it unset, with no loop.
  const AutocastGuard full_precision(std::nullopt);
  const std::int64_t rows = tensor.size(0);
  const std::int64_t columns = tensor.numel() / rows;
  const Tensor basis =
      orthonormal_rows(randn({std::min(rows, columns), std::max(rows, columns)},
                             {.dtype = compute_type(tensor.dtype()), .device = tensor.device()}));
  tensor.detach().copy_((rows <= columns ? basis : basis.t()).reshape(tensor.shape()) * gain);
  return tensor;
}

}  // namespace weft::nn::init
