// The methods that are functions of <weft/ops.h> and <weft/functional.h> under another spelling.
#include <weft/functional.h>
#include <weft/ops.h>

namespace weft {

Tensor Tensor::neg() const { return weft::neg(*this); }
Tensor Tensor::abs() const { return weft::abs(*this); }
Tensor Tensor::exp() const { return weft::exp(*this); }
Tensor Tensor::log() const { return weft::log(*this); }
Tensor Tensor::sqrt() const { return weft::sqrt(*this); }
Tensor Tensor::rsqrt() const { return weft::rsqrt(*this); }
Tensor Tensor::sin() const { return weft::sin(*this); }
Tensor Tensor::cos() const { return weft::cos(*this); }
Tensor Tensor::tanh() const { return weft::tanh(*this); }
Tensor Tensor::sigmoid() const { return weft::sigmoid(*this); }
Tensor Tensor::relu() const { return weft::relu(*this); }
Tensor Tensor::square() const { return weft::square(*this); }
Tensor Tensor::floor() const { return weft::floor(*this); }
Tensor Tensor::ceil() const { return weft::ceil(*this); }
Tensor Tensor::log1p() const { return weft::log1p(*this); }
Tensor Tensor::reciprocal() const { return weft::reciprocal(*this); }
Tensor Tensor::erf() const { return weft::erf(*this); }
Tensor Tensor::isnan() const { return weft::isnan(*this); }
Tensor Tensor::logical_not() const { return weft::logical_not(*this); }
Tensor Tensor::add(const Tensor& other, const AddOptions& options) const {
  return weft::add(*this, other, options);
}
Tensor Tensor::add(Scalar other) const { return weft::add(*this, other); }
Tensor Tensor::sub(const Tensor& other, const AddOptions& options) const {
  return weft::sub(*this, other, options);
}
Tensor Tensor::sub(Scalar other) const { return weft::sub(*this, other); }
Tensor Tensor::mul(const Tensor& other) const { return weft::mul(*this, other); }
Tensor Tensor::mul(Scalar other) const { return weft::mul(*this, other); }
Tensor Tensor::div(const Tensor& other) const { return weft::div(*this, other); }
Tensor Tensor::div(Scalar other) const { return weft::div(*this, other); }
Tensor Tensor::floor_divide(const Tensor& other) const { return weft::floor_divide(*this, other); }
Tensor Tensor::floor_divide(Scalar other) const { return weft::floor_divide(*this, other); }
Tensor Tensor::remainder(const Tensor& other) const { return weft::remainder(*this, other); }
Tensor Tensor::remainder(Scalar other) const { return weft::remainder(*this, other); }
Tensor Tensor::maximum(const Tensor& other) const { return weft::maximum(*this, other); }
Tensor Tensor::maximum(Scalar other) const { return weft::maximum(*this, other); }
Tensor Tensor::minimum(const Tensor& other) const { return weft::minimum(*this, other); }
Tensor Tensor::minimum(Scalar other) const { return weft::minimum(*this, other); }
Tensor Tensor::eq(const Tensor& other) const { return weft::eq(*this, other); }
Tensor Tensor::eq(Scalar other) const { return weft::eq(*this, other); }
Tensor Tensor::ne(const Tensor& other) const { return weft::ne(*this, other); }
Tensor Tensor::ne(Scalar other) const { return weft::ne(*this, other); }
Tensor Tensor::lt(const Tensor& other) const { return weft::lt(*this, other); }
Tensor Tensor::lt(Scalar other) const { return weft::lt(*this, other); }
Tensor Tensor::le(const Tensor& other) const { return weft::le(*this, other); }
Tensor Tensor::le(Scalar other) const { return weft::le(*this, other); }
Tensor Tensor::gt(const Tensor& other) const { return weft::gt(*this, other); }
Tensor Tensor::gt(Scalar other) const { return weft::gt(*this, other); }
Tensor Tensor::ge(const Tensor& other) const { return weft::ge(*this, other); }
Tensor Tensor::ge(Scalar other) const { return weft::ge(*this, other); }
Tensor Tensor::clamp(std::optional<Scalar> min, std::optional<Scalar> max) const {
  return weft::clamp(*this, min, max);
}
Tensor Tensor::pow(const Tensor& exponent) const { return weft::pow(*this, exponent); }
Tensor Tensor::pow(Scalar exponent) const { return weft::pow(*this, exponent); }
Tensor Tensor::matmul(const Tensor& other) const { return weft::matmul(*this, other); }
Tensor Tensor::softmax(std::int64_t dim) const { return weft::softmax(*this, dim); }
Tensor Tensor::log_softmax(std::int64_t dim) const { return weft::log_softmax(*this, dim); }
Tensor Tensor::sum() const { return weft::sum(*this); }
Tensor Tensor::sum(const Dims& dims, const ReduceOptions& options) const {
  return weft::sum(*this, dims, options);
}
Tensor Tensor::mean() const { return weft::mean(*this); }
Tensor Tensor::mean(const Dims& dims, const ReduceOptions& options) const {
  return weft::mean(*this, dims, options);
}
Tensor Tensor::var() const { return weft::var(*this); }
Tensor Tensor::var(const Dims& dims, const VarianceOptions& options) const {
  return weft::var(*this, dims, options);
}
Tensor Tensor::amax() const { return weft::amax(*this); }
Tensor Tensor::amax(const Dims& dims, const KeepDimOptions& options) const {
  return weft::amax(*this, dims, options);
}
Tensor Tensor::amin() const { return weft::amin(*this); }
Tensor Tensor::amin(const Dims& dims, const KeepDimOptions& options) const {
  return weft::amin(*this, dims, options);
}
Tensor Tensor::argmax() const { return weft::argmax(*this); }
Tensor Tensor::argmax(const Dims& dims, const KeepDimOptions& options) const {
  return weft::argmax(*this, dims, options);
}
Tensor Tensor::argmin() const { return weft::argmin(*this); }
Tensor Tensor::argmin(const Dims& dims, const KeepDimOptions& options) const {
  return weft::argmin(*this, dims, options);
}
Tensor Tensor::all() const { return weft::all(*this); }
Tensor Tensor::all(const Dims& dims, const KeepDimOptions& options) const {
  return weft::all(*this, dims, options);
}
Tensor Tensor::any() const { return weft::any(*this); }
Tensor Tensor::any(const Dims& dims, const KeepDimOptions& options) const {
  return weft::any(*this, dims, options);
}
Tensor Tensor::prod() const { return weft::prod(*this); }
Tensor Tensor::prod(const Dims& dims, const ReduceOptions& options) const {
  return weft::prod(*this, dims, options);
}
Tensor Tensor::cumsum(std::int64_t dim, const ScanOptions& options) const {
  return weft::cumsum(*this, dim, options);
}
Tensor Tensor::cumprod(std::int64_t dim, const ScanOptions& options) const {
  return weft::cumprod(*this, dim, options);
}
Tensor Tensor::gather(std::int64_t dim, const Tensor& index) const {
  return weft::gather(*this, dim, index);
}
Tensor Tensor::scatter(std::int64_t dim, const Tensor& index, const Tensor& src) const {
  return weft::scatter(*this, dim, index, src);
}
Tensor Tensor::scatter_add(std::int64_t dim, const Tensor& index, const Tensor& src) const {
  return weft::scatter_add(*this, dim, index, src);
}

}  // namespace weft
