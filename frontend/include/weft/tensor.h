/// @file
/// The tensor and its methods.
#pragma once

#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/grad_fn.h>
#include <weft/op_options.h>
#include <weft/scalar.h>
#include <weft/shape.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
/// Tensors, ops, jit() and the other transforms, and the settings.
namespace weft {

/// A C++ type that has a DType.
template <typename T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::uint8_t> ||
                  std::signed_integral<T> || std::same_as<T, float> || std::same_as<T, double>;

/// The DType of a C++ type.
template <Element T>
inline constexpr DType kDTypeOf = std::same_as<T, bool>           ? DType::Bool
                                  : std::same_as<T, std::uint8_t> ? DType::UInt8
                                  : std::same_as<T, float>        ? DType::Float32
                                  : std::same_as<T, double>       ? DType::Float64
                                  : sizeof(T) == 1                ? DType::Int8
                                  : sizeof(T) == 2                ? DType::Int16
                                  : sizeof(T) == 4                ? DType::Int32
                                                                  : DType::Int64;

namespace detail {
struct HandleAnchor;
struct TensorImpl;
struct TensorAccess;
}  // namespace detail

class TensorIndex;
struct ValuesAndIndices;

/// Lets a hook be removed again. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> remove) : remove_(std::move(remove)) {}

  /// Removes the hook. A second call does nothing.
  void remove() const {
    if (remove_) remove_();
  }

 private:
  std::function<void()> remove_;
};

/// A handle to an n-dimensional array. Copies of the handle are the same tensor, so `const` does
/// not protect the elements; clone() makes a new tensor. Semantics are PyTorch's.
class Tensor {
 public:
  /// No tensor. Everything but defined() and is_same() throws.
  Tensor() = default;
  /// Another handle to the same tensor.
  Tensor(const Tensor& other) noexcept : impl_(other.impl_) {}
  /// Takes over the tensor, and leaves `other` with none.
  Tensor(Tensor&& other) noexcept;
  /// Rebinds the handle. To write elements use copy_(): `x[0] = y` does not compile.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept;
  ~Tensor();

  /// Whether the handle has a tensor.
  bool defined() const { return impl_ != nullptr; }
  /// Whether both handles are the same tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  /// Whether a write to one can show in the other.
  bool is_alias_of(const Tensor& other) const;

  /// The sizes of its dimensions.
  Shape shape() const;
  /// That of one. A negative `dim` counts from the end, here and elsewhere.
  std::int64_t size(std::int64_t dim) const;
  /// The number of dimensions.
  std::int64_t dim() const;
  /// The number of elements.
  std::int64_t numel() const;
  /// The type of its elements.
  DType dtype() const;
  /// Where it lives.
  Device device() const;
  /// Whether dtype() is a floating-point type.
  bool is_floating_point() const { return weft::is_floating_point(dtype()); }
  /// Whether device() is a GPU.
  bool is_cuda() const { return device().is_cuda(); }

  /// @name Reading
  /// Inside `jit` a read runs what has been recorded so far: a break, reported with `at`.
  /// Elements come in row-major order, converted to `T`.
  /// @{

  /// The only element.
  template <Element T>
  T item(std::source_location at = std::source_location::current()) const {
    T value{};
    read("item", &value, 1, kDTypeOf<T>, at);
    return value;
  }
  template <Element T>
  std::vector<T> to_vector(std::source_location at = std::source_location::current()) const {
    // std::vector<bool> has no array to write into.
    using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(numel()));
    read("to_vector", values.data(), values.size(), kDTypeOf<T>, at);
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// Writes the elements into host memory that has room for exactly numel() of them.
  template <Element T, std::size_t N>
  void copy_to(std::span<T, N> out,
               std::source_location at = std::source_location::current()) const {
    read("copy_to", out.data(), out.size(), kDTypeOf<T>, at);
  }
  /// The same, for `count` elements of any `dtype`.
  void copy_to(void* out, std::size_t count, DType dtype,
               std::source_location at = std::source_location::current()) const {
    read("copy_to", out, count, dtype, at);
  }
  /// @}

  /// @name Copies
  /// to() returns this very tensor when there is nothing to change.
  /// @{
  Tensor clone() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device, std::source_location at = std::source_location::current()) const;
  Tensor to(Device device, DType dtype,
            std::source_location at = std::source_location::current()) const;
  Tensor cpu(std::source_location at = std::source_location::current()) const {
    return to(Device::cpu(), at);
  }
  /// On GPU 0, or where it is if that is a GPU.
  Tensor cuda(std::source_location at = std::source_location::current()) const {
    return to(is_cuda() ? device() : Device::cuda(), at);
  }
  /// With the dtype and device of `other`.
  Tensor type_as(const Tensor& other,
                 std::source_location at = std::source_location::current()) const {
    return to(other.device(), other.dtype(), at);
  }
  /// @}

  /// @name New tensors
  /// By default with this tensor's dtype and device.
  /// @{
  Tensor new_zeros(const Shape& shape, const TensorOptions& options = {}) const;
  Tensor new_empty(const Shape& shape, const TensorOptions& options = {}) const {
    return new_zeros(shape, options);
  }
  Tensor new_ones(const Shape& shape, const TensorOptions& options = {}) const;
  Tensor new_full(const Shape& shape, Scalar value, const TensorOptions& options = {}) const;
  /// @}

  /// @name Views
  /// A view shares its elements with this tensor: a write to either shows in both.
  /// @{

  /// One size may be -1. Throws where reshape() would copy.
  Tensor view(const Shape& shape) const;
  /// A view where PyTorch gives one of a row-major tensor, else a copy.
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(std::int64_t start_dim = 0, std::int64_t end_dim = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(std::int64_t dim) const;
  Tensor squeeze(const Dims& dims) const;
  Tensor unsqueeze(std::int64_t dim) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  Tensor t() const;
  /// With the last two dimensions swapped.
  Tensor mT() const;  // NOLINT(readability-identifier-naming)
  /// Repeats dimensions of size 1; -1 keeps a size. The result cannot be written to.
  Tensor expand(const Shape& shape) const;
  /// Python's `start:end:step` along `dim`. A new `start` compiles nothing new.
  Tensor slice(std::int64_t dim = 0, std::optional<std::int64_t> start = std::nullopt,
               std::optional<std::int64_t> end = std::nullopt, std::int64_t step = 1) const;
  Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Tensor select(std::int64_t dim, std::int64_t index) const;
  /// Windows of `size` elements, one every `step` along `dim`, as a new last dimension. Windows
  /// that overlap cannot be written to.
  Tensor unfold(std::int64_t dim, std::int64_t size, std::int64_t step) const;
  Tensor view_as(const Tensor& other) const { return view(other.shape()); }
  Tensor reshape_as(const Tensor& other) const { return reshape(other.shape()); }
  Tensor expand_as(const Tensor& other) const { return expand(other.shape()); }
  /// Whether view() can give any shape. It says nothing of the order in memory, which is Weft's
  /// choice.
  bool is_contiguous() const;
  Tensor contiguous() const;
  /// @}

  /// @name Indexing
  /// As in Python, with the indices of <weft/tensor_index.h>. Integers, slices, None and Ellipsis
  /// give a view, and a tensor among them gives a copy. The size of what a mask selects has to be
  /// read, which inside `jit` is a break.
  ///
  /// Tensors among the indices broadcast together, and a mask counts as the coordinates of its set
  /// elements. Their dimensions stand where the indexed ones did, or come first if a slice, None or
  /// a non-empty Ellipsis separates two of them. As in PyTorch, integers and tensors with no
  /// dimensions take no part in that: for `x` of shape [2, 3, 4] and five ids,
  /// `x[{0, Slice(), ids}]` is [3, 5], where NumPy gives [5, 3]. Negative indices count from the
  /// end, and one that is out of range is an error.
  /// @{
  Tensor index(const std::vector<TensorIndex>& indices) const;
  Tensor operator[](std::initializer_list<TensorIndex> indices) const;
  Tensor operator[](const TensorIndex& index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  /// Python's `x[indices] = values`, which are broadcast and converted. The last write to a
  /// position wins. There is no break for a mask that is the only tensor and takes one value
  /// throughout.
  Tensor index_put_(const std::vector<TensorIndex>& indices, const Tensor& values,
                    const IndexPutOptions& options = {},
                    std::source_location at = std::source_location::current()) const;
  Tensor index_put_(const std::vector<TensorIndex>& indices, Scalar value,
                    const IndexPutOptions& options = {}) const;
  /// The same, on a copy.
  Tensor index_put(const std::vector<TensorIndex>& indices, const Tensor& values,
                   const IndexPutOptions& options = {},
                   std::source_location at = std::source_location::current()) const;
  Tensor index_put(const std::vector<TensorIndex>& indices, Scalar value,
                   const IndexPutOptions& options = {}) const;
  /// @}

  /// @name Changes in place
  /// Each keeps the shape, dtype and device, and returns this tensor. A value that was saved for
  /// the backward pass is not disturbed. A leaf that requires a gradient can be changed only with
  /// gradients off.
  /// @{

  /// `source` is broadcast, converted and moved to this tensor's device as needed.
  Tensor copy_(const Tensor& source,
               std::source_location at = std::source_location::current()) const;
  Tensor fill_(Scalar value) const;
  /// `value` has no dimensions.
  Tensor fill_(const Tensor& value,
               std::source_location at = std::source_location::current()) const;
  Tensor zero_() const;
  Tensor uniform_(double from = 0, double to = 1) const;
  Tensor normal_(double mean = 0, double std = 1) const;
  Tensor exponential_(double lambd = 1) const;
  /// 1 with the probability `p`, which broadcasts, and otherwise 0.
  Tensor bernoulli_(double p = 0.5) const;
  Tensor bernoulli_(const Tensor& p) const;
  /// Uniform integers in [from, to).
  Tensor random_(std::int64_t from, std::int64_t to) const;
  Tensor random_(std::int64_t to) const { return random_(0, to); }
  Tensor operator+=(const Tensor& other) const { return add_(other); }
  Tensor operator+=(Scalar other) const { return add_(other); }
  Tensor operator-=(const Tensor& other) const { return sub_(other); }
  Tensor operator-=(Scalar other) const { return sub_(other); }
  Tensor operator*=(const Tensor& other) const { return mul_(other); }
  Tensor operator*=(Scalar other) const { return mul_(other); }
  Tensor operator/=(const Tensor& other) const { return div_(other); }
  Tensor operator/=(Scalar other) const { return div_(other); }
  Tensor operator%=(const Tensor& other) const { return remainder_(other); }
  Tensor operator%=(Scalar other) const { return remainder_(other); }
  Tensor operator&=(const Tensor& other) const { return bitwise_and_(other); }
  Tensor operator&=(Scalar other) const { return bitwise_and_(other); }
  Tensor operator|=(const Tensor& other) const { return bitwise_or_(other); }
  Tensor operator|=(Scalar other) const { return bitwise_or_(other); }
  Tensor operator^=(const Tensor& other) const { return bitwise_xor_(other); }
  Tensor operator^=(Scalar other) const { return bitwise_xor_(other); }
  Tensor operator<<=(const Tensor& other) const { return bitwise_left_shift_(other); }
  Tensor operator<<=(Scalar other) const { return bitwise_left_shift_(other); }
  Tensor operator>>=(const Tensor& other) const { return bitwise_right_shift_(other); }
  Tensor operator>>=(Scalar other) const { return bitwise_right_shift_(other); }
  /// @}

  /// @name Gradients
  /// @{
  /// Whether a backward pass computes its gradient.
  bool requires_grad() const;
  /// Sets that, for a leaf, and returns this tensor.
  Tensor requires_grad_(bool requires_grad = true) const;
  /// Whether no recorded op made this tensor.
  bool is_leaf() const;
  /// The op that made it. Empty for a leaf.
  GradFn grad_fn() const;
  /// The gradient accumulated so far; undefined when there is none.
  Tensor grad() const;
  /// Replaces it. An undefined tensor drops it.
  void set_grad(const Tensor& gradient) const;
  /// Adds this scalar's gradient to the grad() of each leaf that it depends on.
  void backward(const BackwardOptions& options = {}) const;
  /// The same for any shape, given the gradient with respect to this tensor.
  void backward(const Tensor& gradient, const BackwardOptions& options = {}) const;
  /// The same elements, shared, with no history.
  Tensor detach() const;
  /// Makes backward() fill grad() although this is not a leaf.
  void retain_grad() const;
  /// Calls `hook` with this tensor's gradient in each backward pass. A defined result replaces it.
  HookHandle register_hook(std::function<Tensor(const Tensor&)> hook) const;
  /// @}

  /// @name From <weft/ops.h>
  /// Each is the function of that name, with this tensor as the first argument. A name that ends in
  /// `_` writes the result to this tensor, and returns that.
  /// @{
  Tensor bernoulli() const;
  Tensor bernoulli(double p) const;
  Tensor multinomial(std::int64_t num_samples, const MultinomialOptions& options = {}) const;
  Tensor neg() const;
  Tensor neg_() const;
  Tensor abs() const;
  Tensor abs_() const;
  Tensor floor() const;
  Tensor floor_() const;
  Tensor ceil() const;
  Tensor ceil_() const;
  Tensor trunc() const;
  Tensor trunc_() const;
  Tensor round(const RoundOptions& options = {}) const;
  Tensor round_(const RoundOptions& options = {}) const;
  Tensor frac() const;
  Tensor frac_() const;
  Tensor sign() const;
  Tensor sign_() const;
  Tensor nan_to_num(const NanToNumOptions& options = {}) const;
  Tensor nan_to_num_(const NanToNumOptions& options = {}) const;
  Tensor square() const;
  Tensor square_() const;
  Tensor exp() const;
  Tensor exp_() const;
  Tensor exp2() const;
  Tensor exp2_() const;
  Tensor expm1() const;
  Tensor expm1_() const;
  Tensor log() const;
  Tensor log_() const;
  Tensor log2() const;
  Tensor log2_() const;
  Tensor log10() const;
  Tensor log10_() const;
  Tensor log1p() const;
  Tensor log1p_() const;
  Tensor sqrt() const;
  Tensor sqrt_() const;
  Tensor rsqrt() const;
  Tensor rsqrt_() const;
  Tensor reciprocal() const;
  Tensor reciprocal_() const;
  Tensor sin() const;
  Tensor sin_() const;
  Tensor cos() const;
  Tensor cos_() const;
  Tensor tan() const;
  Tensor tan_() const;
  Tensor asin() const;
  Tensor asin_() const;
  Tensor acos() const;
  Tensor acos_() const;
  Tensor atan() const;
  Tensor atan_() const;
  Tensor sinh() const;
  Tensor sinh_() const;
  Tensor cosh() const;
  Tensor cosh_() const;
  Tensor tanh() const;
  Tensor tanh_() const;
  Tensor asinh() const;
  Tensor asinh_() const;
  Tensor acosh() const;
  Tensor acosh_() const;
  Tensor atanh() const;
  Tensor atanh_() const;
  Tensor deg2rad() const;
  Tensor deg2rad_() const;
  Tensor rad2deg() const;
  Tensor rad2deg_() const;
  Tensor erf() const;
  Tensor erf_() const;
  Tensor erfc() const;
  Tensor erfc_() const;
  Tensor erfinv() const;
  Tensor erfinv_() const;
  Tensor lgamma() const;
  Tensor lgamma_() const;
  Tensor digamma() const;
  Tensor digamma_() const;
  Tensor sigmoid() const;
  Tensor sigmoid_() const;
  Tensor logit(const LogitOptions& options = {}) const;
  Tensor logit_(const LogitOptions& options = {}) const;
  Tensor add(const Tensor& other, const AddOptions& options = {}) const;
  Tensor add_(const Tensor& other, const AddOptions& options = {}) const;
  Tensor add(Scalar other) const;
  Tensor add_(Scalar other) const;
  Tensor sub(const Tensor& other, const AddOptions& options = {}) const;
  Tensor sub_(const Tensor& other, const AddOptions& options = {}) const;
  Tensor sub(Scalar other) const;
  Tensor sub_(Scalar other) const;
  Tensor mul(const Tensor& other) const;
  Tensor mul_(const Tensor& other) const;
  Tensor mul(Scalar other) const;
  Tensor mul_(Scalar other) const;
  Tensor div(const Tensor& other, const DivOptions& options = {}) const;
  Tensor div_(const Tensor& other, const DivOptions& options = {}) const;
  Tensor div(Scalar other, const DivOptions& options = {}) const;
  Tensor div_(Scalar other, const DivOptions& options = {}) const;
  Tensor floor_divide(const Tensor& other) const;
  Tensor floor_divide_(const Tensor& other) const;
  Tensor floor_divide(Scalar other) const;
  Tensor floor_divide_(Scalar other) const;
  Tensor remainder(const Tensor& other) const;
  Tensor remainder_(const Tensor& other) const;
  Tensor remainder(Scalar other) const;
  Tensor remainder_(Scalar other) const;
  Tensor fmod(const Tensor& other) const;
  Tensor fmod_(const Tensor& other) const;
  Tensor fmod(Scalar other) const;
  Tensor fmod_(Scalar other) const;
  Tensor pow(const Tensor& exponent) const;
  Tensor pow_(const Tensor& exponent) const;
  Tensor pow(Scalar exponent) const;
  Tensor pow_(Scalar exponent) const;
  Tensor maximum(const Tensor& other) const;
  Tensor maximum(Scalar other) const;
  Tensor minimum(const Tensor& other) const;
  Tensor minimum(Scalar other) const;
  Tensor fmax(const Tensor& other) const;
  Tensor fmin(const Tensor& other) const;
  Tensor clamp(std::optional<Scalar> min, std::optional<Scalar> max = std::nullopt) const;
  Tensor clamp_(std::optional<Scalar> min, std::optional<Scalar> max = std::nullopt) const;
  Tensor clamp(const Tensor& min, const Tensor& max = {}) const;
  Tensor clamp_(const Tensor& min, const Tensor& max = {}) const;
  Tensor clamp_min(const Tensor& min) const;
  Tensor clamp_min_(const Tensor& min) const;
  Tensor clamp_min(Scalar min) const;
  Tensor clamp_min_(Scalar min) const;
  Tensor clamp_max(const Tensor& max) const;
  Tensor clamp_max_(const Tensor& max) const;
  Tensor clamp_max(Scalar max) const;
  Tensor clamp_max_(Scalar max) const;
  Tensor addcmul(const Tensor& tensor1, const Tensor& tensor2,
                 const AddcOptions& options = {}) const;
  Tensor addcmul_(const Tensor& tensor1, const Tensor& tensor2,
                  const AddcOptions& options = {}) const;
  Tensor addcdiv(const Tensor& tensor1, const Tensor& tensor2,
                 const AddcOptions& options = {}) const;
  Tensor addcdiv_(const Tensor& tensor1, const Tensor& tensor2,
                  const AddcOptions& options = {}) const;
  Tensor lerp(const Tensor& end, const Tensor& weight) const;
  Tensor lerp_(const Tensor& end, const Tensor& weight) const;
  Tensor lerp(const Tensor& end, Scalar weight) const;
  Tensor lerp_(const Tensor& end, Scalar weight) const;
  Tensor matmul(const Tensor& other) const;
  Tensor atan2(const Tensor& other) const;
  Tensor atan2_(const Tensor& other) const;
  Tensor hypot(const Tensor& other) const;
  Tensor hypot_(const Tensor& other) const;
  Tensor copysign(const Tensor& other) const;
  Tensor copysign_(const Tensor& other) const;
  Tensor copysign(Scalar other) const;
  Tensor copysign_(Scalar other) const;
  Tensor logaddexp(const Tensor& other) const;
  Tensor xlogy(const Tensor& other) const;
  Tensor xlogy_(const Tensor& other) const;
  Tensor xlogy(Scalar other) const;
  Tensor xlogy_(Scalar other) const;
  Tensor eq(const Tensor& other) const;
  Tensor eq(Scalar other) const;
  Tensor ne(const Tensor& other) const;
  Tensor ne(Scalar other) const;
  Tensor lt(const Tensor& other) const;
  Tensor lt(Scalar other) const;
  Tensor le(const Tensor& other) const;
  Tensor le(Scalar other) const;
  Tensor gt(const Tensor& other) const;
  Tensor gt(Scalar other) const;
  Tensor ge(const Tensor& other) const;
  Tensor ge(Scalar other) const;
  Tensor bitwise_and(const Tensor& other) const;
  Tensor bitwise_and_(const Tensor& other) const;
  Tensor bitwise_and(Scalar other) const;
  Tensor bitwise_and_(Scalar other) const;
  Tensor bitwise_or(const Tensor& other) const;
  Tensor bitwise_or_(const Tensor& other) const;
  Tensor bitwise_or(Scalar other) const;
  Tensor bitwise_or_(Scalar other) const;
  Tensor bitwise_xor(const Tensor& other) const;
  Tensor bitwise_xor_(const Tensor& other) const;
  Tensor bitwise_xor(Scalar other) const;
  Tensor bitwise_xor_(Scalar other) const;
  Tensor bitwise_not() const;
  Tensor bitwise_not_() const;
  Tensor bitwise_left_shift(const Tensor& other) const;
  Tensor bitwise_left_shift_(const Tensor& other) const;
  Tensor bitwise_left_shift(Scalar other) const;
  Tensor bitwise_left_shift_(Scalar other) const;
  Tensor bitwise_right_shift(const Tensor& other) const;
  Tensor bitwise_right_shift_(const Tensor& other) const;
  Tensor bitwise_right_shift(Scalar other) const;
  Tensor bitwise_right_shift_(Scalar other) const;
  Tensor logical_and(const Tensor& other) const;
  Tensor logical_and_(const Tensor& other) const;
  Tensor logical_or(const Tensor& other) const;
  Tensor logical_or_(const Tensor& other) const;
  Tensor logical_xor(const Tensor& other) const;
  Tensor logical_xor_(const Tensor& other) const;
  Tensor logical_not() const;
  Tensor logical_not_() const;
  Tensor isclose(const Tensor& other, const CloseOptions& options = {}) const;
  bool allclose(const Tensor& other, const CloseOptions& options = {},
                std::source_location at = std::source_location::current()) const;
  bool equal(const Tensor& other, std::source_location at = std::source_location::current()) const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isposinf() const;
  Tensor isneginf() const;
  Tensor isfinite() const;
  Tensor signbit() const;
  Tensor sum() const;
  Tensor sum(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor prod() const;
  Tensor prod(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor mean() const;
  Tensor mean(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor var() const;
  Tensor var(const Dims& dims, const VarianceOptions& options = {}) const;
  Tensor nansum() const;
  Tensor nansum(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor nanmean() const;
  Tensor nanmean(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor count_nonzero() const;
  Tensor count_nonzero(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor logsumexp() const;
  Tensor logsumexp(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor norm() const;
  Tensor norm(const Dims& dims, const NormOptions& options = {}) const;
  void norm(std::integral auto dim, const NormOptions& options = {}) const = delete;
  Tensor amax() const;
  Tensor amax(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor amin() const;
  Tensor amin(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor argmax() const;
  Tensor argmax(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor argmin() const;
  Tensor argmin(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor all() const;
  Tensor all(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor any() const;
  Tensor any(const Dims& dims, const KeepDimOptions& options = {}) const;
  Tensor max() const;
  Tensor max(const Tensor& other) const;
  ValuesAndIndices max(std::int64_t dim, const KeepDimOptions& options = {}) const;
  void max(std::floating_point auto other) const = delete;
  Tensor min() const;
  Tensor min(const Tensor& other) const;
  ValuesAndIndices min(std::int64_t dim, const KeepDimOptions& options = {}) const;
  void min(std::floating_point auto other) const = delete;
  Tensor cumsum(std::int64_t dim, const ScanOptions& options = {}) const;
  Tensor cumsum_(std::int64_t dim, const ScanOptions& options = {}) const;
  Tensor cumprod(std::int64_t dim, const ScanOptions& options = {}) const;
  Tensor cumprod_(std::int64_t dim, const ScanOptions& options = {}) const;
  ValuesAndIndices cummax(std::int64_t dim) const;
  ValuesAndIndices cummin(std::int64_t dim) const;
  Tensor gather(std::int64_t dim, const Tensor& index) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_add(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  /// The standard deviation, which is a method only.
  Tensor std() const;
  Tensor std(const Dims& dims, const VarianceOptions& options = {}) const;
  /// @}

  /// @name From <weft/products.h>
  /// As for <weft/ops.h>: see the function of the same name.
  /// @{
  Tensor mm(const Tensor& mat2) const;
  Tensor bmm(const Tensor& mat2) const;
  Tensor mv(const Tensor& vec) const;
  Tensor dot(const Tensor& other) const;
  Tensor outer(const Tensor& vec2) const;
  Tensor addmm(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options = {}) const;
  Tensor addmm_(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options = {}) const;
  Tensor addmv(const Tensor& mat, const Tensor& vec, const AddmmOptions& options = {}) const;
  Tensor addmv_(const Tensor& mat, const Tensor& vec, const AddmmOptions& options = {}) const;
  Tensor baddbmm(const Tensor& batch1, const Tensor& batch2,
                 const AddmmOptions& options = {}) const;
  Tensor baddbmm_(const Tensor& batch1, const Tensor& batch2,
                  const AddmmOptions& options = {}) const;
  /// @}

  /// @name From <weft/sorting.h>
  /// As for <weft/ops.h>: see the function of the same name.
  /// @{
  ValuesAndIndices sort(std::int64_t dim = -1, const SortOptions& options = {}) const;
  Tensor argsort(std::int64_t dim = -1, const SortOptions& options = {}) const;
  ValuesAndIndices topk(std::int64_t k, std::int64_t dim = -1,
                        const TopkOptions& options = {}) const;
  ValuesAndIndices kthvalue(std::int64_t k, std::int64_t dim = -1,
                            const KeepDimOptions& options = {}) const;
  Tensor median() const;
  ValuesAndIndices median(std::int64_t dim, const KeepDimOptions& options = {}) const;
  /// @}

  /// @name From <weft/functional.h>
  /// As for <weft/ops.h>: see the function of the same name.
  /// @{
  Tensor relu() const;
  Tensor relu_() const;
  Tensor softmax(std::int64_t dim) const;
  Tensor log_softmax(std::int64_t dim) const;
  /// @}

  /// @name From <weft/manipulation.h>
  /// As for <weft/ops.h>: see the function of the same name.
  /// @{
  std::vector<Tensor> split(std::int64_t size, std::int64_t dim = 0) const;
  std::vector<Tensor> split(const Shape& sizes, std::int64_t dim = 0) const;
  std::vector<Tensor> chunk(std::int64_t chunks, std::int64_t dim = 0) const;
  std::vector<Tensor> unbind(std::int64_t dim = 0) const;
  Tensor movedim(const Dims& source, const Dims& destination) const;
  Tensor movedim(std::int64_t source, std::int64_t destination) const;
  Tensor swapaxes(std::int64_t axis0, std::int64_t axis1) const;
  Tensor unflatten(std::int64_t dim, const Shape& sizes) const;
  Tensor broadcast_to(const Shape& shape) const;
  Tensor diagonal(std::int64_t offset = 0, std::int64_t dim1 = 0, std::int64_t dim2 = 1) const;
  Tensor repeat(const Shape& repeats) const;
  Tensor tile(const Shape& repeats) const;
  Tensor repeat_interleave(std::int64_t repeats,
                           std::optional<std::int64_t> dim = std::nullopt) const;
  Tensor repeat_interleave(const Tensor& repeats, std::optional<std::int64_t> dim = std::nullopt,
                           const RepeatOptions& options = {},
                           std::source_location at = std::source_location::current()) const;
  Tensor flip(const Dims& dims) const;
  Tensor roll(std::int64_t shift) const;
  Tensor roll(std::int64_t shift, std::int64_t dim) const;
  Tensor roll(const Dims& shifts, const Dims& dims) const;
  Tensor rot90(std::int64_t k = 1, const Dims& dims = {0, 1}) const;
  Tensor tril(std::int64_t diagonal = 0) const;
  Tensor tril_(std::int64_t diagonal = 0) const;
  Tensor triu(std::int64_t diagonal = 0) const;
  Tensor triu_(std::int64_t diagonal = 0) const;
  Tensor diag(std::int64_t offset = 0) const;
  Tensor diag_embed(std::int64_t offset = 0, std::int64_t dim1 = -2, std::int64_t dim2 = -1) const;
  /// The sum of a matrix's diagonal, which is a method only.
  Tensor trace() const;
  /// @}

  /// @name From <weft/indexing.h>
  /// As for <weft/ops.h>: see the function of the same name.
  /// @{
  Tensor index_select(std::int64_t dim, const Tensor& index) const;
  Tensor index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_add(std::int64_t dim, const Tensor& index, const Tensor& source,
                   const AddOptions& options = {}) const;
  Tensor index_add_(std::int64_t dim, const Tensor& index, const Tensor& source,
                    const AddOptions& options = {}) const;
  Tensor index_fill(std::int64_t dim, const Tensor& index, Scalar value) const;
  Tensor index_fill_(std::int64_t dim, const Tensor& index, Scalar value) const;
  Tensor index_fill(std::int64_t dim, const Tensor& index, const Tensor& value) const;
  Tensor index_fill_(std::int64_t dim, const Tensor& index, const Tensor& value) const;
  Tensor take_along_dim(const Tensor& indices,
                        std::optional<std::int64_t> dim = std::nullopt) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, Scalar value) const;
  Tensor scatter_(std::int64_t dim, const Tensor& index, Scalar value) const;
  Tensor masked_fill(const Tensor& mask, Scalar value) const;
  Tensor masked_fill_(const Tensor& mask, Scalar value) const;
  Tensor masked_fill(const Tensor& mask, const Tensor& value) const;
  Tensor masked_fill_(const Tensor& mask, const Tensor& value) const;
  Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
  Tensor masked_scatter_(const Tensor& mask, const Tensor& source) const;
  Tensor masked_select(const Tensor& mask,
                       std::source_location at = std::source_location::current()) const;
  Tensor nonzero(std::source_location at = std::source_location::current()) const;
  /// @}

 private:
  friend struct detail::TensorAccess;

  void read(const char* reader, void* out, std::size_t count, DType dtype,
            std::source_location at) const;

  std::shared_ptr<detail::TensorImpl> impl_;
  // Set once the handle is rebound inside `jit`, which takes that back if an earlier op fails.
  std::shared_ptr<detail::HandleAnchor> anchor_;
};

namespace detail {

/// A stream, and the line that writes to it.
struct StreamAt {
  StreamAt(std::ostream& stream, std::source_location line = std::source_location::current())
      : out(stream), at(line) {}
  std::ostream& out;
  std::source_location at;
};

}  // namespace detail

/// The elements as PyTorch prints them, the middle of a large tensor left out.
std::string to_string(const Tensor& tensor,
                      std::source_location at = std::source_location::current());
std::ostream& operator<<(detail::StreamAt stream, const Tensor& tensor);

}  // namespace weft
#pragma GCC visibility pop
