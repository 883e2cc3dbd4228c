/// @file
/// Tensors from values in the caller's memory.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// A copy of a row-major array of `dtype` in host memory.
Tensor from_host(const void* data, const Shape& shape, DType dtype,
                 const TensorOptions& options = {});

namespace detail {

/// Literals follow Python: reals give float32 and integers int64.
template <Element T>
TensorOptions for_literals(TensorOptions options) {
  if (!options.dtype && !std::same_as<T, bool>) {
    options.dtype = std::floating_point<T> ? DType::Float32 : DType::Int64;
  }
  return options;
}

void check_row_length(std::size_t length, std::size_t expected);

}  // namespace detail

/// A scalar: float32, int64 or bool, unless `options` says otherwise.
template <Element T>
Tensor tensor(T value, const TensorOptions& options = {}) {
  return from_host(&value, {}, kDTypeOf<T>, detail::for_literals<T>(options));
}

/// A vector: float32, int64 or bool, unless `options` says otherwise.
template <Element T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return from_host(values.begin(), {values.size()}, kDTypeOf<T>, detail::for_literals<T>(options));
}

/// A matrix, from its rows.
template <Element T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows,
              const TensorOptions& options = {}) {
  const std::size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>> values;
  for (const std::initializer_list<T>& row : rows) {
    detail::check_row_length(row.size(), columns);
    values.insert(values.end(), row.begin(), row.end());
  }
  return from_host(values.data(), {rows.size(), columns}, kDTypeOf<T>,
                   detail::for_literals<T>(options));
}

/// A vector of `T`'s own dtype, unless `options` says otherwise.
template <Element T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_host(bytes.data(), {bytes.size()}, DType::Bool, options);
  } else {
    return from_host(values.data(), {values.size()}, kDTypeOf<T>, options);
  }
}

/// For borrow().
struct BorrowOptions {
  /// Where the memory is.
  Device device = Device::cpu();
  /// Kept for as long as Weft may read the memory.
  std::shared_ptr<const void> owner = nullptr;
  /// A promise that the memory stays as it is for as long as Weft may read it. That spares the
  /// copies which keep an op from seeing a later change.
  bool immutable = false;
};

/// Wraps a row-major array without copying it. Weft never writes there: a change in place gives
/// the tensor memory of its own. The caller may rewrite the array between any two ops, and each op
/// sees what it held when that op was called. So an op takes a copy if it is inside `jit`, or saves
/// the tensor for a backward pass, unless the memory is `immutable`. Immutable memory that is
/// borrowed inside `jit` with no `owner` is copied once, since it may be gone when the program
/// runs.
///
/// Memory that is not aligned to 256 bytes is copied by each program that reads it.
Tensor borrow(const void* data, const Shape& shape, DType dtype, const BorrowOptions& options = {});

template <Element T>
Tensor borrow(const T* data, const Shape& shape, const BorrowOptions& options = {}) {
  return borrow(data, shape, kDTypeOf<T>, options);
}

}  // namespace weft
#pragma GCC visibility pop
