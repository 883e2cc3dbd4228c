#pragma once

#include <weft/shape.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "tracer/ir/sizes/size.h"

namespace weft::ir {

// A list of Sizes, such as a value's shape, that allocates only when it is unusually long.
class Extents {
 public:
  using value_type = Size;
  using iterator = Size*;
  using const_iterator = const Size*;

  Extents() = default;
  Extents(std::initializer_list<Size> sizes) { append(sizes); }
  Extents(const IntegerList& sizes) { append(sizes); }
  explicit Extents(std::span<const Size> sizes) { append(sizes); }

  std::size_t size() const { return spilled_.empty() ? inline_size_ : spilled_.size(); }
  bool empty() const { return size() == 0; }
  iterator begin() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const_iterator begin() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  iterator end() { return begin() + size(); }
  const_iterator end() const { return begin() + size(); }
  Size& operator[](std::size_t i) { return begin()[i]; }
  Size operator[](std::size_t i) const { return begin()[i]; }
  Size back() const { return end()[-1]; }

  void push_back(Size size) {
    if (spilled_.empty() && inline_size_ < inline_.size()) {
      inline_[inline_size_++] = size;
      return;
    }
    if (spilled_.empty()) spilled_.assign(inline_.begin(), inline_.end());
    spilled_.push_back(size);
  }

  // The product of the sizes.
  Size numel() const;
  // Whether one of them is 0.
  bool has_zero() const;

  // As for a Size.
  bool is_constant() const { return symbols() == nullptr; }
  Symbols* symbols() const;
  Shape pinned() const;
  Shape sample() const;

  // Lists that differ in their samples get a guard on one difference only.
  friend bool operator==(const Extents& a, const Extents& b);

 private:
  void append(const auto& sizes) {
    for (const Size size : sizes) push_back(size);
  }

  std::array<Size, 5> inline_{};
  std::size_t inline_size_ = 0;
  std::vector<Size> spilled_;
};

bool same(const Extents& a, const Extents& b);

// The stride of each dimension, in elements, when they lie densely in `order`, outermost first.
Extents strides_of(const Extents& shape, const Dims& order);

// "[s0, 64]".
std::string to_string(const Extents& extents);

}  // namespace weft::ir

template <>
inline constexpr bool weft::kFormatsAsString<weft::ir::Extents> = true;
