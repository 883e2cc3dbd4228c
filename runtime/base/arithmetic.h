// Rounding counts up. The count is not negative, the unit is positive, and their sum fits.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace weft {

// How many units cover `count`.
constexpr std::int64_t divide_up(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit;
}

// The least multiple of `unit` that covers `count`.
constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return divide_up(count, unit) * unit;
}

template <std::unsigned_integral Size>
constexpr Size round_up(Size count, std::type_identity_t<Size> unit) {
  return (count + unit - 1) / unit * unit;
}

}  // namespace weft
