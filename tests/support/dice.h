#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "jit/reference/philox.h"

namespace weft::test {

// Random choices that depend on the seed alone, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : seed_(seed) {}

  std::uint64_t bits() {
    const auto words = reference::philox({draws_++, 0, 0, 0}, {seed_, 0});
    return std::uint64_t{words[1]} << 32 | words[0];
  }
  // Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  double real(double low, double high) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }
  bool chance(double probability) { return real(0, 1) < probability; }

  template <typename List>
  auto pick(const List& list) {
    return std::begin(list)[between(0, std::ssize(list) - 1)];
  }
  template <typename T>
  T one_of(std::initializer_list<T> list) {
    return pick(list);
  }

 private:
  std::uint32_t seed_;
  std::uint32_t draws_ = 0;
};

}  // namespace weft::test
