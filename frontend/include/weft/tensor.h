#pragma once

#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/grad_fn.h>
#include <weft/scalar.h>
#include <weft/shape.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace weft {

/// How to make a new tensor.
struct TensorOptions {
  /// By default float32, or what the values or the tensor that it is modelled on suggest.
  std::optional<DType> dtype = std::nullopt;
  /// By default the CPU, or the device of the tensor that it is modelled on.
  std::optional<Device> device = std::nullopt;
  bool requires_grad = false;
};

struct ReduceOptions {
  bool keepdim = false;
  /// The input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
};

struct ScanOptions {
  /// The input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
};

struct KeepDimOptions {
  bool keepdim = false;
};

struct VarianceOptions {
  /// The sum of squares is divided by the count less this.
  std::int64_t correction = 1;
  bool keepdim = false;
};

struct AddOptions {
  /// Multiplies the second operand.
  Scalar alpha = 1;
};

struct BackwardOptions {
  /// Keeps saved values, for another backward pass. By default, the same as `create_graph`.
  std::optional<bool> retain_graph = std::nullopt;
  /// Makes the gradients differentiable themselves.
  bool create_graph = false;
};

/// A C++ type that has a DType.
template <typename T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::uint8_t> ||
                  std::signed_integral<T> || std::same_as<T, float> || std::same_as<T, double>;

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
struct TensorImpl;
struct TensorAccess;
}  // namespace detail

/// Lets a hook be removed again. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> remove) : remove_(std::move(remove)) {}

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
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Rebinds the handle. To write elements use copy_(): `x[0] = y` does not compile.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  bool defined() const { return impl_ != nullptr; }
  /// Whether both handles are the same tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  /// Whether a write to one can show in the other.
  bool is_alias_of(const Tensor& other) const;

  Shape shape() const;
  std::int64_t size(std::int64_t dim) const;
  std::int64_t dim() const;
  std::int64_t numel() const;
  DType dtype() const;
  Device device() const;
  bool is_floating_point() const { return weft::is_floating_point(dtype()); }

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
  Tensor unsqueeze(std::int64_t dim) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  Tensor t() const;
  /// Repeats dimensions of size 1; -1 keeps a size. The result cannot be written to.
  Tensor expand(const Shape& shape) const;
  /// Python's `start:end:step` along `dim`. A new `start` compiles nothing new.
  Tensor slice(std::int64_t dim = 0, std::optional<std::int64_t> start = std::nullopt,
               std::optional<std::int64_t> end = std::nullopt, std::int64_t step = 1) const;
  Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Tensor select(std::int64_t dim, std::int64_t index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  /// Whether view() can give any shape. It says nothing of the order in memory, which is Weft's
  /// choice.
  bool is_contiguous() const;
  Tensor contiguous() const;
  /// @}

  /// @name Changes in place
  /// Each keeps the shape, dtype and device, and returns this tensor. A value that was saved for
  /// the backward pass is not disturbed.
  /// @{

  /// `source` is broadcast, converted and moved to this tensor's device as needed.
  Tensor copy_(const Tensor& source,
               std::source_location at = std::source_location::current()) const;
  Tensor fill_(Scalar value) const;
  Tensor zero_() const;
  Tensor add_(const Tensor& other, const AddOptions& options = {}) const;
  Tensor add_(Scalar other) const;
  Tensor sub_(const Tensor& other, const AddOptions& options = {}) const;
  Tensor sub_(Scalar other) const;
  Tensor mul_(const Tensor& other) const;
  Tensor mul_(Scalar other) const;
  Tensor div_(const Tensor& other) const;
  Tensor div_(Scalar other) const;
  Tensor relu_() const;
  Tensor uniform_(double from = 0, double to = 1) const;
  Tensor normal_(double mean = 0, double std = 1) const;
  Tensor operator+=(const Tensor& other) const { return add_(other); }
  Tensor operator+=(Scalar other) const { return add_(other); }
  Tensor operator-=(const Tensor& other) const { return sub_(other); }
  Tensor operator-=(Scalar other) const { return sub_(other); }
  Tensor operator*=(const Tensor& other) const { return mul_(other); }
  Tensor operator*=(Scalar other) const { return mul_(other); }
  Tensor operator/=(const Tensor& other) const { return div_(other); }
  Tensor operator/=(Scalar other) const { return div_(other); }
  /// @}

  /// @name Gradients
  /// @{
  bool requires_grad() const;
  Tensor requires_grad_(bool requires_grad = true) const;
  /// Whether no recorded op made this tensor.
  bool is_leaf() const;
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

  /// @name Ops
  /// The same as the functions in <weft/ops.h>.
  /// @{
  Tensor neg() const;
  Tensor abs() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor square() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor log1p() const;
  Tensor reciprocal() const;
  Tensor erf() const;
  Tensor isnan() const;
  Tensor logical_not() const;
  Tensor add(const Tensor& other, const AddOptions& options = {}) const;
  Tensor add(Scalar other) const;
  Tensor sub(const Tensor& other, const AddOptions& options = {}) const;
  Tensor sub(Scalar other) const;
  Tensor mul(const Tensor& other) const;
  Tensor mul(Scalar other) const;
  Tensor div(const Tensor& other) const;
  Tensor div(Scalar other) const;
  Tensor floor_divide(const Tensor& other) const;
  Tensor floor_divide(Scalar other) const;
  Tensor remainder(const Tensor& other) const;
  Tensor remainder(Scalar other) const;
  Tensor maximum(const Tensor& other) const;
  Tensor maximum(Scalar other) const;
  Tensor minimum(const Tensor& other) const;
  Tensor minimum(Scalar other) const;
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
  Tensor clamp(std::optional<Scalar> min, std::optional<Scalar> max = std::nullopt) const;
  Tensor pow(const Tensor& exponent) const;
  Tensor pow(Scalar exponent) const;
  Tensor matmul(const Tensor& other) const;
  Tensor softmax(std::int64_t dim) const;
  Tensor log_softmax(std::int64_t dim) const;
  Tensor sum() const;
  Tensor sum(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor mean() const;
  Tensor mean(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor var() const;
  Tensor var(const Dims& dims, const VarianceOptions& options = {}) const;
  Tensor std() const;
  Tensor std(const Dims& dims, const VarianceOptions& options = {}) const;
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
  Tensor prod() const;
  Tensor prod(const Dims& dims, const ReduceOptions& options = {}) const;
  Tensor cumsum(std::int64_t dim, const ScanOptions& options = {}) const;
  Tensor cumprod(std::int64_t dim, const ScanOptions& options = {}) const;
  Tensor gather(std::int64_t dim, const Tensor& index) const;
  Tensor scatter(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_add(std::int64_t dim, const Tensor& index, const Tensor& src) const;
  /// @}

 private:
  friend struct detail::TensorAccess;

  void read(const char* reader, void* out, std::size_t count, DType dtype,
            std::source_location at) const;

  std::shared_ptr<detail::TensorImpl> impl_;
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
