#include "runtime/types/value_range.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

#include "runtime/base/check.h"
#include "runtime/base/vectorised.h"

namespace weft {
namespace {

template <typename T>
constexpr Interval kLimits{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};

// Two passes without branches, which the compiler vectorises.
template <typename T>
ValueRange measure(const T* values, std::int64_t count) {
  T lowest = values[0];
  T highest = values[0];
  for (const T value : std::span(values, count)) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  T second_lowest = highest;
  T second_highest = lowest;
  for (const T value : std::span(values, count)) {
    second_lowest = std::min(second_lowest, value == lowest ? highest : value);
    second_highest = std::max(second_highest, value == highest ? lowest : value);
  }
  if (second_lowest > second_highest) second_lowest = second_highest;
  return {{lowest, lowest}, {second_lowest, second_highest}, {highest, highest}};
}

WEFT_VECTORISED ValueRange measure_any(DType dtype, const void* array, std::int64_t count) {
  switch (dtype) {
    case DType::Int8: return measure(static_cast<const std::int8_t*>(array), count);
    case DType::Int16: return measure(static_cast<const std::int16_t*>(array), count);
    case DType::Int32: return measure(static_cast<const std::int32_t*>(array), count);
    case DType::Int64: return measure(static_cast<const std::int64_t*>(array), count);
    default: return measure(static_cast<const std::uint8_t*>(array), count);
  }
}

}  // namespace

Interval limits_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return kLimits<bool>;
    case DType::UInt8: return kLimits<std::uint8_t>;
    case DType::Int8: return kLimits<std::int8_t>;
    case DType::Int16: return kLimits<std::int16_t>;
    case DType::Int32: return kLimits<std::int32_t>;
    default: return kLimits<std::int64_t>;
  }
}

ValueRange join(const ValueRange& a, const ValueRange& b) {
  std::array<Interval, 6> all;
  std::ranges::merge(a.pieces, b.pieces, all.begin(), {}, &Interval::low, &Interval::low);
  // What overlaps the lowest piece joins it, and likewise for the highest. The rest is the middle.
  Interval lowest = all.front();
  std::size_t first = 1;
  for (; first < all.size() && all[first].low <= lowest.high; ++first) {
    lowest.high = std::max(lowest.high, all[first].high);
  }
  Interval middle = lowest;
  Interval highest = lowest;
  for (std::size_t i = first; i < all.size(); ++i) {
    if (all[i].low <= highest.high) {
      highest.high = std::max(highest.high, all[i].high);
      continue;
    }
    middle = {middle == lowest ? highest.low : middle.low, highest.high};
    highest = all[i];
  }
  return {lowest, middle, highest};
}

ValueRange measure_range(DType dtype, const void* array, std::int64_t count) {
  WEFT_ASSERT(!is_floating_point(dtype));
  return count == 0 ? ValueRange() : measure_any(dtype, array, count);
}

}  // namespace weft
