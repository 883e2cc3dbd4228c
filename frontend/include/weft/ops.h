// Tensor operations, with PyTorch's names, broadcasting, type promotion and defaults.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <optional>
#include <source_location>

namespace weft {

/// @name Creation
/// The `_like` forms take their shape, and by default their dtype and device, from `input`.
/// @{
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// By default bool, int64 or float32, as `value` is.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {});
Tensor ones_like(const Tensor& input, const TensorOptions& options = {});
Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options = {});
/// `start`, `start + step`, ... short of `end`. By default int64, or float32 if a bound is real.
Tensor arange(Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
/// The identity matrix.
Tensor eye(std::int64_t n, const TensorOptions& options = {});
/// @}

/// @name Random draws
/// @{

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers in [low, high); by default int64.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options = {});
Tensor rand_like(const Tensor& input, const TensorOptions& options = {});
Tensor randn_like(const Tensor& input, const TensorOptions& options = {});
/// @}

/// @name Functions of one tensor
/// From exp() on, integers and bools give float32.
/// @{
Tensor neg(const Tensor& input);
Tensor abs(const Tensor& input);
Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor square(const Tensor& input);
Tensor exp(const Tensor& input);
Tensor log(const Tensor& input);
Tensor log1p(const Tensor& input);
Tensor sqrt(const Tensor& input);
Tensor rsqrt(const Tensor& input);
Tensor reciprocal(const Tensor& input);
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tanh(const Tensor& input);
Tensor erf(const Tensor& input);
Tensor sigmoid(const Tensor& input);
/// @}

/// @name Arithmetic
/// @{
Tensor add(const Tensor& input, const Tensor& other, const AddOptions& options = {});
Tensor add(const Tensor& input, Scalar other);
Tensor sub(const Tensor& input, const Tensor& other, const AddOptions& options = {});
Tensor sub(const Tensor& input, Scalar other);
Tensor sub(Scalar input, const Tensor& other);
Tensor mul(const Tensor& input, const Tensor& other);
Tensor mul(const Tensor& input, Scalar other);
/// True division: integers give float32.
Tensor div(const Tensor& input, const Tensor& other);
Tensor div(const Tensor& input, Scalar other);
Tensor div(Scalar input, const Tensor& other);
/// Rounds towards minus infinity. An integer divided by 0 gives 0.
Tensor floor_divide(const Tensor& input, const Tensor& other);
Tensor floor_divide(const Tensor& input, Scalar other);
/// Has the sign of `other`, as Python's `%` does. An integer modulo 0 gives 0.
Tensor remainder(const Tensor& input, const Tensor& other);
Tensor remainder(const Tensor& input, Scalar other);
Tensor remainder(Scalar input, const Tensor& other);
/// The integers 2, 3 and 4, as a Scalar exponent, become products.
Tensor pow(const Tensor& input, const Tensor& exponent);
Tensor pow(const Tensor& input, Scalar exponent);
Tensor pow(Scalar input, const Tensor& exponent);
/// NaN if either operand is.
Tensor maximum(const Tensor& input, const Tensor& other);
Tensor maximum(const Tensor& input, Scalar other);
Tensor minimum(const Tensor& input, const Tensor& other);
Tensor minimum(const Tensor& input, Scalar other);
/// At least one bound must be given. Where `min` is above `max`, the result is `max`.
Tensor clamp(const Tensor& input, std::optional<Scalar> min,
             std::optional<Scalar> max = std::nullopt);
/// The matrix product. A vector counts as a row on the left and as a column on the right, and
/// leading dimensions are batches, which broadcast.
Tensor matmul(const Tensor& input, const Tensor& other);
/// @}

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  /// Whether NaN is close to NaN.
  bool equal_nan = false;
};

/// @name Comparison and logic
/// @{
Tensor eq(const Tensor& input, const Tensor& other);
Tensor eq(const Tensor& input, Scalar other);
Tensor ne(const Tensor& input, const Tensor& other);
Tensor ne(const Tensor& input, Scalar other);
Tensor lt(const Tensor& input, const Tensor& other);
Tensor lt(const Tensor& input, Scalar other);
Tensor le(const Tensor& input, const Tensor& other);
Tensor le(const Tensor& input, Scalar other);
Tensor gt(const Tensor& input, const Tensor& other);
Tensor gt(const Tensor& input, Scalar other);
Tensor ge(const Tensor& input, const Tensor& other);
Tensor ge(const Tensor& input, Scalar other);
Tensor bitwise_and(const Tensor& input, const Tensor& other);
Tensor bitwise_and(const Tensor& input, Scalar other);
Tensor bitwise_or(const Tensor& input, const Tensor& other);
Tensor bitwise_or(const Tensor& input, Scalar other);
Tensor bitwise_xor(const Tensor& input, const Tensor& other);
Tensor bitwise_xor(const Tensor& input, Scalar other);
Tensor bitwise_not(const Tensor& input);
Tensor logical_not(const Tensor& input);
Tensor isnan(const Tensor& input);
/// `input` where `condition` is true, and `other` elsewhere.
Tensor where(const Tensor& condition, const Tensor& input, const Tensor& other);
Tensor where(const Tensor& condition, const Tensor& input, Scalar other);
Tensor where(const Tensor& condition, Scalar input, const Tensor& other);
Tensor where(const Tensor& condition, Scalar input, Scalar other);
/// Where `|input - other| <= atol + rtol * |other|`.
Tensor isclose(const Tensor& input, const Tensor& other, const CloseOptions& options = {});
/// Whether isclose() holds everywhere. Reads the answer, so inside `jit` it is a break.
bool allclose(const Tensor& input, const Tensor& other, const CloseOptions& options = {},
              std::source_location at = std::source_location::current());
/// Whether the shapes and all elements are equal. Likewise a break.
bool equal(const Tensor& input, const Tensor& other,
           std::source_location at = std::source_location::current());
/// @}

/// @name Reductions
/// Over `dims`, or over everything when there are none. The standard deviation is Tensor::std().
/// @{

/// Integers and bools give int64.
Tensor sum(const Tensor& input);
Tensor sum(const Tensor& input, const Dims& dims, const ReduceOptions& options = {});
Tensor prod(const Tensor& input);
Tensor prod(const Tensor& input, const Dims& dims, const ReduceOptions& options = {});
/// For reals only.
Tensor mean(const Tensor& input);
Tensor mean(const Tensor& input, const Dims& dims, const ReduceOptions& options = {});
Tensor var(const Tensor& input);
Tensor var(const Tensor& input, const Dims& dims, const VarianceOptions& options = {});
Tensor amax(const Tensor& input);
Tensor amax(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
Tensor amin(const Tensor& input);
Tensor amin(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
/// The index of the first extreme element, counted row-major among `dims`. NaN is extreme.
Tensor argmax(const Tensor& input);
Tensor argmax(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
Tensor argmin(const Tensor& input);
Tensor argmin(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
Tensor all(const Tensor& input);
Tensor all(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
Tensor any(const Tensor& input);
Tensor any(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
/// @}

/// @name Scans
/// Running sums and products along `dim`. Integers and bools give int64.
/// @{
Tensor cumsum(const Tensor& input, std::int64_t dim, const ScanOptions& options = {});
Tensor cumprod(const Tensor& input, std::int64_t dim, const ScanOptions& options = {});
/// @}

/// @name Indexing
/// `index` has the rank of `input` and, apart from `dim`, is no larger. Its element at a position
/// stands for that position's coordinate along `dim`. One out of range throws no later than the
/// next read of a result.
/// @{

/// `input` at each index.
Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index);
/// A copy of `input` with `src` written at each index. The last write to an element wins.
Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src);
/// Likewise, but adds, in a fixed order.
Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src);
/// @}

/// @name Operators
/// @{
inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator~(const Tensor& a) { return bitwise_not(a); }
inline Tensor operator+(const Tensor& a, const Tensor& b) { return add(a, b); }
inline Tensor operator+(const Tensor& a, Scalar b) { return add(a, b); }
inline Tensor operator+(Scalar a, const Tensor& b) { return add(b, a); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator-(const Tensor& a, Scalar b) { return sub(a, b); }
inline Tensor operator-(Scalar a, const Tensor& b) { return sub(a, b); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return mul(a, b); }
inline Tensor operator*(const Tensor& a, Scalar b) { return mul(a, b); }
inline Tensor operator*(Scalar a, const Tensor& b) { return mul(b, a); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return div(a, b); }
inline Tensor operator/(const Tensor& a, Scalar b) { return div(a, b); }
inline Tensor operator/(Scalar a, const Tensor& b) { return div(a, b); }
inline Tensor operator%(const Tensor& a, const Tensor& b) { return remainder(a, b); }
inline Tensor operator%(const Tensor& a, Scalar b) { return remainder(a, b); }
inline Tensor operator%(Scalar a, const Tensor& b) { return remainder(a, b); }
inline Tensor operator==(const Tensor& a, const Tensor& b) { return eq(a, b); }
inline Tensor operator==(const Tensor& a, Scalar b) { return eq(a, b); }
inline Tensor operator==(Scalar a, const Tensor& b) { return eq(b, a); }
inline Tensor operator!=(const Tensor& a, const Tensor& b) { return ne(a, b); }
inline Tensor operator!=(const Tensor& a, Scalar b) { return ne(a, b); }
inline Tensor operator!=(Scalar a, const Tensor& b) { return ne(b, a); }
inline Tensor operator<(const Tensor& a, const Tensor& b) { return lt(a, b); }
inline Tensor operator<(const Tensor& a, Scalar b) { return lt(a, b); }
inline Tensor operator<(Scalar a, const Tensor& b) { return gt(b, a); }
inline Tensor operator<=(const Tensor& a, const Tensor& b) { return le(a, b); }
inline Tensor operator<=(const Tensor& a, Scalar b) { return le(a, b); }
inline Tensor operator<=(Scalar a, const Tensor& b) { return ge(b, a); }
inline Tensor operator>(const Tensor& a, const Tensor& b) { return gt(a, b); }
inline Tensor operator>(const Tensor& a, Scalar b) { return gt(a, b); }
inline Tensor operator>(Scalar a, const Tensor& b) { return lt(b, a); }
inline Tensor operator>=(const Tensor& a, const Tensor& b) { return ge(a, b); }
inline Tensor operator>=(const Tensor& a, Scalar b) { return ge(a, b); }
inline Tensor operator>=(Scalar a, const Tensor& b) { return le(b, a); }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return bitwise_and(a, b); }
inline Tensor operator&(const Tensor& a, Scalar b) { return bitwise_and(a, b); }
inline Tensor operator&(Scalar a, const Tensor& b) { return bitwise_and(b, a); }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return bitwise_or(a, b); }
inline Tensor operator|(const Tensor& a, Scalar b) { return bitwise_or(a, b); }
inline Tensor operator|(Scalar a, const Tensor& b) { return bitwise_or(b, a); }
inline Tensor operator^(const Tensor& a, const Tensor& b) { return bitwise_xor(a, b); }
inline Tensor operator^(const Tensor& a, Scalar b) { return bitwise_xor(a, b); }
inline Tensor operator^(Scalar a, const Tensor& b) { return bitwise_xor(b, a); }
/// @}

}  // namespace weft
