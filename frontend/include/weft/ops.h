/// @file
/// Tensor operations, with PyTorch's names, broadcasting, type promotion and defaults.
#pragma once

#include <weft/op_options.h>
#include <weft/tensor.h>
#include <weft/values_and_indices.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <source_location>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// Which dimension of a grid each vector runs along.
enum class MeshgridIndexing : std::uint8_t {
  /// Each vector runs along the dimension of its position.
  IJ,
  /// The first two are swapped, as the axes of a plot are.
  XY,
};

/// For meshgrid().
struct MeshgridOptions {
  /// The order of the grid's dimensions.
  MeshgridIndexing indexing = MeshgridIndexing::IJ;
};

/// @name Creation
/// The `_like` forms take their shape, and by default their dtype and device, from `input`.
/// @{
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// By default bool, int64 or float32, as `value` is.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// The same as zeros(): no tensor shows what its memory held before.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor empty_like(const Tensor& input, const TensorOptions& options = {});
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {});
Tensor ones_like(const Tensor& input, const TensorOptions& options = {});
Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options = {});
/// `start`, `start + step`, ... short of `end`. By default int64, or float32 if a bound is real.
Tensor arange(Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, const TensorOptions& options = {});
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options = {});
/// `steps` evenly spaced numbers, from exactly `start` to exactly `end`.
Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options = {});
/// 10, or `base`, to the power of each of them.
Tensor logspace(double start, double end, std::int64_t steps, const TensorOptions& options = {});
Tensor logspace(double start, double end, std::int64_t steps, Scalar base,
                const TensorOptions& options = {});
/// Ones on the diagonal of a matrix with `n` rows, and `n` or `m` columns.
Tensor eye(std::int64_t n, const TensorOptions& options = {});
Tensor eye(std::int64_t n, detail::AnyInteger m, const TensorOptions& options = {});
/// A view of each vector, repeated over the grid that they span.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors,
                             const MeshgridOptions& options = {});
/// @}

/// @name Random draws
/// None has a gradient. A bad element of a tensor is an error. A draw stays in its range after it
/// is rounded to its dtype, so a range that holds no value of the dtype is an error. For integers,
/// the dtype must hold every integer of the range.
/// @{

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers in [low, high); by default int64.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options = {});
Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor rand_like(const Tensor& input, const TensorOptions& options = {});
Tensor randn_like(const Tensor& input, const TensorOptions& options = {});
Tensor randint_like(const Tensor& input, std::int64_t low, std::int64_t high,
                    const TensorOptions& options = {});
Tensor randint_like(const Tensor& input, std::int64_t high, const TensorOptions& options = {});
/// 0 to `n - 1` in a random order; by default int64.
Tensor randperm(std::int64_t n, const TensorOptions& options = {});
/// 1 with the probability in each element of `input`, or with `p`, and otherwise 0.
Tensor bernoulli(const Tensor& input);
Tensor bernoulli(const Tensor& input, double p);
/// `mean` and `std` broadcast.
Tensor normal(const Tensor& mean, const Tensor& std);
Tensor normal(const Tensor& mean, double std = 1);
Tensor normal(double mean, const Tensor& std);
Tensor normal(double mean, double std, const Shape& shape, const TensorOptions& options = {});
/// Positive, with the mean `1 / lambd`.
Tensor exponential(const Shape& shape, double lambd = 1, const TensorOptions& options = {});
/// Draws `num_samples` indices, as int64, from a vector of weights or from each row of a matrix.
/// The weights are finite and not negative, and need not add up to 1. Without replacement,
/// categories of weight 0 are drawn in order, after all the others.
Tensor multinomial(const Tensor& input, std::int64_t num_samples,
                   const MultinomialOptions& options = {});
/// @}

/// @name Functions of one tensor
/// From exp() on, integers and bools give float32.
/// @{
Tensor neg(const Tensor& input);
Tensor abs(const Tensor& input);
Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor trunc(const Tensor& input);
/// Ties go to the even neighbour.
Tensor round(const Tensor& input, const RoundOptions& options = {});
/// `input - trunc(input)`. For reals only.
Tensor frac(const Tensor& input);
/// -1, 0 or 1. 0 for NaN.
Tensor sign(const Tensor& input);
Tensor nan_to_num(const Tensor& input, const NanToNumOptions& options = {});
Tensor square(const Tensor& input);
Tensor exp(const Tensor& input);
Tensor exp2(const Tensor& input);
Tensor expm1(const Tensor& input);
Tensor log(const Tensor& input);
Tensor log2(const Tensor& input);
Tensor log10(const Tensor& input);
Tensor log1p(const Tensor& input);
Tensor sqrt(const Tensor& input);
Tensor rsqrt(const Tensor& input);
Tensor reciprocal(const Tensor& input);
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tan(const Tensor& input);
Tensor asin(const Tensor& input);
Tensor acos(const Tensor& input);
Tensor atan(const Tensor& input);
Tensor sinh(const Tensor& input);
Tensor cosh(const Tensor& input);
Tensor tanh(const Tensor& input);
Tensor asinh(const Tensor& input);
Tensor acosh(const Tensor& input);
Tensor atanh(const Tensor& input);
Tensor deg2rad(const Tensor& input);
Tensor rad2deg(const Tensor& input);
Tensor erf(const Tensor& input);
Tensor erfc(const Tensor& input);
Tensor erfinv(const Tensor& input);
/// The logarithm of the gamma function's absolute value.
Tensor lgamma(const Tensor& input);
/// The derivative of lgamma().
Tensor digamma(const Tensor& input);
Tensor sigmoid(const Tensor& input);
/// The inverse of sigmoid().
Tensor logit(const Tensor& input, const LogitOptions& options = {});
/// @}

/// @name Arithmetic
/// Element by element, apart from matmul(). Operands broadcast, and their types are promoted.
/// @{
Tensor add(const Tensor& input, const Tensor& other, const AddOptions& options = {});
Tensor add(const Tensor& input, Scalar other);
Tensor sub(const Tensor& input, const Tensor& other, const AddOptions& options = {});
Tensor sub(const Tensor& input, Scalar other);
Tensor sub(Scalar input, const Tensor& other);
Tensor mul(const Tensor& input, const Tensor& other);
Tensor mul(const Tensor& input, Scalar other);
Tensor div(const Tensor& input, const Tensor& other, const DivOptions& options = {});
Tensor div(const Tensor& input, Scalar other, const DivOptions& options = {});
Tensor div(Scalar input, const Tensor& other, const DivOptions& options = {});
/// Rounds towards minus infinity. An integer divided by 0 is an error.
Tensor floor_divide(const Tensor& input, const Tensor& other);
Tensor floor_divide(const Tensor& input, Scalar other);
/// Has the sign of `other`, as Python's `%` does. An integer modulo 0 is an error.
Tensor remainder(const Tensor& input, const Tensor& other);
Tensor remainder(const Tensor& input, Scalar other);
Tensor remainder(Scalar input, const Tensor& other);
/// Has the sign of `input`, as C++'s `%` does.
Tensor fmod(const Tensor& input, const Tensor& other);
Tensor fmod(const Tensor& input, Scalar other);
/// The integers 2, 3 and 4, as a Scalar exponent, become products.
Tensor pow(const Tensor& input, const Tensor& exponent);
Tensor pow(const Tensor& input, Scalar exponent);
Tensor pow(Scalar input, const Tensor& exponent);
/// NaN if either operand is.
Tensor maximum(const Tensor& input, const Tensor& other);
Tensor maximum(const Tensor& input, Scalar other);
Tensor minimum(const Tensor& input, const Tensor& other);
Tensor minimum(const Tensor& input, Scalar other);
/// NaN only if both operands are.
Tensor fmax(const Tensor& input, const Tensor& other);
Tensor fmin(const Tensor& input, const Tensor& other);
/// At least one bound must be given. Where `min` is above `max`, the result is `max`.
Tensor clamp(const Tensor& input, std::optional<Scalar> min,
             std::optional<Scalar> max = std::nullopt);
/// An undefined tensor is no bound.
Tensor clamp(const Tensor& input, const Tensor& min, const Tensor& max = {});
Tensor clamp_min(const Tensor& input, const Tensor& min);
Tensor clamp_min(const Tensor& input, Scalar min);
Tensor clamp_max(const Tensor& input, const Tensor& max);
Tensor clamp_max(const Tensor& input, Scalar max);
/// `input + value * tensor1 * tensor2`, and the same with their quotient.
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const AddcOptions& options = {});
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const AddcOptions& options = {});
/// `input + weight * (end - input)`, exact at the weights 0 and 1. For reals only.
Tensor lerp(const Tensor& input, const Tensor& end, const Tensor& weight);
Tensor lerp(const Tensor& input, const Tensor& end, Scalar weight);
/// The matrix product. A vector counts as a row on the left and as a column on the right, and
/// leading dimensions are batches, which broadcast.
Tensor matmul(const Tensor& input, const Tensor& other);
/// @}

/// @name Functions of two tensors
/// Integers and bools give float32.
/// @{

/// The angle of the point (other, input).
Tensor atan2(const Tensor& input, const Tensor& other);
Tensor hypot(const Tensor& input, const Tensor& other);
Tensor copysign(const Tensor& input, const Tensor& other);
Tensor copysign(const Tensor& input, Scalar other);
/// `log(exp(input) + exp(other))`, without overflow.
Tensor logaddexp(const Tensor& input, const Tensor& other);
/// `input * log(other)`, but 0 where `input` is 0 and `other` is not NaN.
Tensor xlogy(const Tensor& input, const Tensor& other);
Tensor xlogy(const Tensor& input, Scalar other);
Tensor xlogy(Scalar input, const Tensor& other);
/// @}

/// @name Comparison and logic
/// Element by element, with broadcasting. Comparisons, tests and the `logical_` functions give
/// bool, and the `bitwise_` ones take integers or bools.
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
/// A count that is negative, or no less than the type's width, shifts every bit out.
Tensor bitwise_left_shift(const Tensor& input, const Tensor& other);
Tensor bitwise_left_shift(const Tensor& input, Scalar other);
Tensor bitwise_left_shift(Scalar input, const Tensor& other);
/// Likewise, and keeps the sign.
Tensor bitwise_right_shift(const Tensor& input, const Tensor& other);
Tensor bitwise_right_shift(const Tensor& input, Scalar other);
Tensor bitwise_right_shift(Scalar input, const Tensor& other);
Tensor logical_and(const Tensor& input, const Tensor& other);
Tensor logical_or(const Tensor& input, const Tensor& other);
Tensor logical_xor(const Tensor& input, const Tensor& other);
Tensor logical_not(const Tensor& input);
Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isposinf(const Tensor& input);
Tensor isneginf(const Tensor& input);
Tensor isfinite(const Tensor& input);
/// True of -0.0 too.
Tensor signbit(const Tensor& input);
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
/// The variance, or the standard deviation, and then the mean, from one pass.
std::pair<Tensor, Tensor> var_mean(const Tensor& input);
std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dims,
                                   const VarianceOptions& options = {});
std::pair<Tensor, Tensor> std_mean(const Tensor& input);
std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dims,
                                   const VarianceOptions& options = {});
/// Of the elements that are not NaN.
Tensor nansum(const Tensor& input);
Tensor nansum(const Tensor& input, const Dims& dims, const ReduceOptions& options = {});
Tensor nanmean(const Tensor& input);
Tensor nanmean(const Tensor& input, const Dims& dims, const ReduceOptions& options = {});
Tensor count_nonzero(const Tensor& input);
Tensor count_nonzero(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
/// `log(sum(exp(input)))`, without overflow.
Tensor logsumexp(const Tensor& input);
Tensor logsumexp(const Tensor& input, const Dims& dims, const KeepDimOptions& options = {});
/// The p-norm of the elements as a vector. Its gradient at 0 is 0.
Tensor norm(const Tensor& input);
Tensor norm(const Tensor& input, const Dims& dims, const NormOptions& options = {});
/// PyTorch takes a number here for `p`: write `{dim}`, or NormOptions::p.
void norm(const Tensor& input, std::integral auto dim, const NormOptions& options = {}) = delete;
/// Elements that tie share the gradient.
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

/// @name Extremes
/// Of everything, as amax(); of two tensors, as maximum(); or along `dim`, where the first extreme
/// element gives the index and takes the whole gradient.
/// @{
Tensor max(const Tensor& input);
Tensor max(const Tensor& input, const Tensor& other);
ValuesAndIndices max(const Tensor& input, std::int64_t dim, const KeepDimOptions& options = {});
Tensor min(const Tensor& input);
Tensor min(const Tensor& input, const Tensor& other);
ValuesAndIndices min(const Tensor& input, std::int64_t dim, const KeepDimOptions& options = {});
/// A real would be taken for a dimension: use maximum() and minimum().
void max(const Tensor& input, std::floating_point auto other) = delete;
void min(const Tensor& input, std::floating_point auto other) = delete;
/// @}

/// @name Scans
/// Each element of the result covers the input along `dim`, up to its own position.
/// @{

/// Running sums and products along `dim`. Integers and bools give int64.
Tensor cumsum(const Tensor& input, std::int64_t dim, const ScanOptions& options = {});
Tensor cumprod(const Tensor& input, std::int64_t dim, const ScanOptions& options = {});
/// Running extremes. Of elements that tie, the latest gives the index.
ValuesAndIndices cummax(const Tensor& input, std::int64_t dim);
ValuesAndIndices cummin(const Tensor& input, std::int64_t dim);
/// @}

/// @name Indexing
/// `index` has the rank of `input` and, apart from `dim`, is no larger. Its element at a position
/// stands for that position's coordinate along `dim`. One that is out of range is an error, and
/// the op changes nothing.
/// @{

/// `input` at each index.
Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index);
/// A copy of `input` with `src` written at each index. The last write to an element wins.
Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src);
/// Likewise, but adds, in a fixed order.
Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src);
/// @}

/// @name Operators
/// The functions above, by their signs. Comparisons are element by element: see equal().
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
inline Tensor operator<<(const Tensor& a, const Tensor& b) { return bitwise_left_shift(a, b); }
inline Tensor operator<<(const Tensor& a, Scalar b) { return bitwise_left_shift(a, b); }
inline Tensor operator<<(Scalar a, const Tensor& b) { return bitwise_left_shift(a, b); }
inline Tensor operator>>(const Tensor& a, const Tensor& b) { return bitwise_right_shift(a, b); }
inline Tensor operator>>(const Tensor& a, Scalar b) { return bitwise_right_shift(a, b); }
inline Tensor operator>>(Scalar a, const Tensor& b) { return bitwise_right_shift(a, b); }
/// @}

}  // namespace weft
#pragma GCC visibility pop
