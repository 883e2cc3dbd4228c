// Bounds on the values in an array of integers.
#pragma once

#include <weft/dtype.h>

#include <array>
#include <cstdint>

namespace weft {

// Both ends are included.
struct Interval {
  std::int64_t low = 0;
  std::int64_t high = 0;

  friend bool operator==(const Interval&, const Interval&) = default;
};

// Every value lies in one of three ascending pieces, which may coincide. One interval would not do:
// labels mark what is to be ignored with a value far from all others, such as -100 or 255.
struct ValueRange {
  ValueRange(Interval whole = {}) : pieces{whole, whole, whole} {}
  ValueRange(Interval lowest, Interval middle, Interval highest)
      : pieces{lowest, middle, highest} {}

  Interval hull() const { return {pieces.front().low, pieces.back().high}; }

  std::array<Interval, 3> pieces;
};

// All that an integer dtype or bool can hold. For a real dtype, all that int64 can.
Interval limits_of(DType dtype);

// A range that has the values of both.
ValueRange join(const ValueRange& a, const ValueRange& b);

// Whether to keep the range of a GPU's array of this type, in case that it is checked. Bytes are
// mostly pixels, which nothing checks.
constexpr bool is_worth_measuring(DType dtype) {
  return !is_floating_point(dtype) && element_size(dtype) > 1;
}

// Of `count` integers or bools in host memory: the lowest, the highest, and those in between.
ValueRange measure_range(DType dtype, const void* array, std::int64_t count);

}  // namespace weft
