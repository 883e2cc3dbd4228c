// Normal, MultivariateNormal and Uniform.
#include <weft/distributions.h>
#include <weft/from_host.h>
#include <weft/linalg.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/random.h>
#include "frontend/distributions/parameters.h"
#include "frontend/ops/record.h"

namespace weft::distributions {
namespace {

using ops::fused;
using ops::require;

// The logarithm of the square root of 2 pi.
constexpr double kLogNormalizer = 0.91893853320467274178;

Tensor diagonal_of(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }

Tensor half_log_determinant(const Tensor& scale_tril) {
  return sum(log(diagonal_of(scale_tril)), {-1});
}

// The squared length of each of `vectors`, in units of the covariance.
Tensor mahalanobis(const Tensor& scale_tril, const Tensor& vectors) {
  // The vectors that share a matrix become the columns of one system.
  const std::int64_t own = scale_tril.dim() - 1;
  if (vectors.dim() <= own)
    return sum(square(linalg::solve_triangular(scale_tril, vectors.unsqueeze(-1), {})), {-2, -1});
  const std::int64_t shared = vectors.dim() - own;
  const Tensor columns = movedim(vectors.flatten(0, shared - 1), 0, -1);
  const Tensor lengths = sum(square(linalg::solve_triangular(scale_tril, columns, {})), {-2});
  Shape leading;
  for (std::int64_t i = 0; i < shared; ++i) leading.push_back(vectors.size(i));
  return unflatten(movedim(lengths, -1, 0), 0, leading);
}

Tensor scale_tril_of(const Covariance& given, std::int64_t size) {
  const auto& [covariance, precision, tril] = given;
  if (int{covariance.defined()} + int{precision.defined()} + int{tril.defined()} != 1) {
    fail("MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril");
  }
  const Tensor& matrix = covariance.defined() ? covariance : precision.defined() ? precision : tril;
  check_real("MultivariateNormal", "the matrix", matrix);
  if (matrix.dim() < 2 || matrix.size(-1) != size || matrix.size(-2) != size) {
    fail("MultivariateNormal: loc has {0} elements, so the matrix must be {0} by {0}, but is {1}",
         size, matrix.shape());
  }
  if (covariance.defined()) return linalg::cholesky(covariance);
  if (precision.defined()) {
    // In reverse order, the factor of the precision is the inverse of the transposed one that we
    // want.
    const Tensor inverse =
        flip(linalg::cholesky(flip(precision, {-2, -1})), {-2, -1}).transpose(-2, -1);
    return linalg::solve_triangular(inverse, eye(size, like(precision)), {});
  }
  require(triu(tril, 1) == 0, tril,
          "MultivariateNormal: scale_tril must be lower triangular, but has {} above its diagonal");
  require(diagonal_of(tril) > 0, diagonal_of(tril),
          "MultivariateNormal: the diagonal of scale_tril must be positive, but has {}");
  return tril;
}

}  // namespace

Normal::Normal(const Tensor& loc, const Tensor& scale) {
  check_real("Normal", "loc", loc);
  check_real("Normal", "scale", scale);
  dispatch::as_one_program(
      [&] { require(scale > 0, scale, "Normal: scale must be positive, but has {}"); });
  const std::vector<Tensor> both = broadcast_tensors({loc, scale});
  loc_ = both[0];
  scale_ = both[1];
  batch_shape_ = loc_.shape();
}

Normal::Normal(const Tensor& loc, double scale)
    : Normal(loc, loc.defined() ? full({}, scale, like(loc)) : Tensor()) {}

Normal::Normal(double loc, double scale) : Normal(tensor(loc), tensor(scale)) {}

Tensor Normal::draw(const Shape& shape) const { return loc_ + randn(shape, like(loc_)) * scale_; }

Tensor Normal::log_prob(const Tensor& value) const {
  return fused([&] {
    const Tensor exponent = square((value - loc_) / scale_) * -0.5;
    return exponent - log(scale_) - kLogNormalizer;
  });
}

Tensor Normal::entropy() const {
  return fused([&] { return log(scale_) + (0.5 + kLogNormalizer); });
}

MultivariateNormal::MultivariateNormal(const Tensor& loc, const Covariance& covariance) {
  check_real("MultivariateNormal", "loc", loc);
  if (loc.dim() == 0) fail("MultivariateNormal: loc must have a dimension");
  scale_tril_ = fused([&] { return scale_tril_of(covariance, loc.size(-1)); });
  loc_ = broadcast_tensors({loc, diagonal_of(scale_tril_)})[0];
  for (std::int64_t i = 0; i + 1 < loc_.dim(); ++i) batch_shape_.push_back(loc_.size(i));
  event_shape_ = {loc.size(-1)};
}

Tensor MultivariateNormal::draw(const Shape& shape) const {
  return loc_ +
         matmul(randn(shape, like(loc_)).unsqueeze(-2), scale_tril_.transpose(-2, -1)).squeeze(-2);
}

Tensor MultivariateNormal::log_prob(const Tensor& value) const {
  if (!value.defined() || value.dim() == 0 || value.size(-1) != event_shape_[0]) {
    fail("MultivariateNormal: a value must be a vector of {} elements", event_shape_[0]);
  }
  return fused([&] {
    const Tensor exponent = mahalanobis(scale_tril_, value - loc_) * -0.5;
    return exponent - half_log_determinant(scale_tril_) -
           kLogNormalizer * static_cast<double>(event_shape_[0]);
  });
}

Tensor MultivariateNormal::entropy() const {
  const double of_unit = (0.5 + kLogNormalizer) * static_cast<double>(event_shape_[0]);
  return fused([&] { return half_log_determinant(scale_tril_).expand(batch_shape_) + of_unit; });
}

Uniform::Uniform(const Tensor& low, const Tensor& high) {
  check_real("Uniform", "low", low);
  check_real("Uniform", "high", high);
  const std::vector<Tensor> both = broadcast_tensors({low, high});
  low_ = both[0];
  high_ = both[1];
  batch_shape_ = low_.shape();
  dispatch::as_one_program(
      [&] { require(low_ < high_, low_, "Uniform: low must be below high, but has {}"); });
}

Uniform::Uniform(double low, double high) : Uniform(tensor(low), tensor(high)) {}

Tensor Uniform::draw(const Shape& shape) const {
  const Tensor share = rand(shape, like(low_));
  return low_ + share * (high_ - low_);
}

Tensor Uniform::log_prob(const Tensor& value) const {
  return fused([&] {
    const Tensor from_low = value >= low_;
    const Tensor is_inside = from_low & (value <= high_);
    require(is_inside, value.expand(is_inside.shape()),
            "Uniform: a value must be from low to high, but is {}");
    // A draw can round up to `high`, so that has the density too.
    return (-entropy()).expand(is_inside.shape()).clone();
  });
}

Tensor Uniform::entropy() const {
  return fused([&] { return log(high_ - low_); });
}

Tensor kl_divergence(const Normal& p, const Normal& q) {
  return fused([&] {
    const Tensor ratio = square(p.scale() / q.scale());
    const Tensor spread = ratio - 1 - log(ratio);
    return (spread + square((p.loc() - q.loc()) / q.scale())) * 0.5;
  });
}

Tensor kl_divergence(const MultivariateNormal& p, const MultivariateNormal& q) {
  if (p.event_shape() != q.event_shape())
    fail("kl_divergence: the events {} and {} differ", p.event_shape(), q.event_shape());
  return fused([&] {
    const Tensor trace =
        sum(square(linalg::solve_triangular(q.scale_tril(), p.scale_tril(), {})), {-2, -1});
    const Tensor squares = trace + mahalanobis(q.scale_tril(), q.loc() - p.loc());
    const Tensor all_but_p = (squares - p.event_shape()[0]) * 0.5;
    const Tensor of_q = half_log_determinant(q.scale_tril());
    return all_but_p + (of_q - half_log_determinant(p.scale_tril()));
  });
}

Tensor kl_divergence(const Uniform& p, const Uniform& q) {
  return fused([&] {
    const Tensor starts_outside = p.low() < q.low();
    const Tensor leaves = starts_outside | (p.high() > q.high());
    const Tensor of_q = q.entropy();
    return where(leaves, kInfinity, of_q - p.entropy());
  });
}

Tensor kl_divergence(const Uniform& p, const Normal& q) {
  return fused([&] {
    const Tensor variance = square((p.high() - p.low()) / q.scale()) / 12;
    const Tensor cross_entropy = variance * 0.5 - q.log_prob((p.high() + p.low()) * 0.5);
    return cross_entropy - p.entropy();
  });
}

}  // namespace weft::distributions
