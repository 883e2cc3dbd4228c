// Loops and arithmetic that the interpreter's primitives share.
#pragma once

#include <weft/shape.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace weft::reference {

using Index = std::vector<std::int64_t>;

// Calls visit(i, index) for each index of `shape`, where i counts them in row-major order.
template <typename Visit>
void for_each_index(const Shape& shape, Visit visit) {
  const Index sizes = shape.to_vector();
  Index index(sizes.size());
  for (std::int64_t i = 0, count = shape.numel(); i < count; ++i) {
    visit(i, static_cast<const Index&>(index));
    for (std::size_t dim = sizes.size(); dim-- > 0 && ++index[dim] == sizes[dim];) index[dim] = 0;
  }
}

// Likewise, but calls visit(i, index . strides).
template <typename Visit>
void for_each_offset(Shape shape, const Dims& strides, Visit visit) {
  if (shape.numel() == 0) return;
  const std::int64_t row_length = shape.empty() ? 1 : shape.back();
  const std::int64_t step = shape.empty() ? 0 : strides.back();
  if (!shape.empty()) shape[shape.size() - 1] = 1;
  for_each_index(shape, [&](std::int64_t row, const Index& index) {
    std::int64_t first = 0;
    for (std::size_t dim = 0; dim < index.size(); ++dim) first += index[dim] * strides[dim];
    for (std::int64_t i = 0; i < row_length; ++i) visit(row * row_length + i, first + i * step);
  });
}

// Integers wrap.
inline std::int64_t add(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
inline std::int64_t multiply(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}
inline double add(double a, double b) { return a + b; }
inline double multiply(double a, double b) { return a * b; }

// A running sum. When `Compensated`, it also keeps what its roundings lose, by Knuth's two-sum.
template <typename T, bool Compensated = std::is_floating_point_v<T>>
class Sum {
 public:
  Sum(T first = 0) : rounded_(first) {}

  void operator+=(T term) {
    const T sum = add(rounded_, term);
    if constexpr (Compensated) {
      const T added = sum - rounded_;
      lost_ += (rounded_ - (sum - added)) + (term - added);
    }
    rounded_ = sum;
  }

  T value() const { return lost_ == 0 || std::isnan(lost_) ? rounded_ : rounded_ + lost_; }

 private:
  T rounded_;
  T lost_ = 0;
};

template <typename T, bool Compensated>
std::vector<T> values_of(const std::vector<Sum<T, Compensated>>& sums) {
  std::vector<T> values;
  values.reserve(sums.size());
  for (const auto& sum : sums) values.push_back(sum.value());
  return values;
}

template <typename T>
T maximum(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <typename T>
T minimum(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

}  // namespace weft::reference
