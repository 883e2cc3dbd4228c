/// @file
/// Numbers as operands.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>

#pragma GCC visibility push(default)
namespace weft {

/// A C++ number given to an op. It is a run-time argument: a new value never compiles a new
/// program. As in PyTorch, only its kind takes part in type promotion.
class Scalar {
 public:
  template <std::integral T>
  constexpr Scalar(T value)
      : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer),
        integer_(static_cast<std::int64_t>(value)),
        real_(static_cast<double>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : kind_(Kind::Real), real_(static_cast<double>(value)) {}

  /// Whether it was given as a bool.
  constexpr bool is_bool() const { return kind_ == Kind::Bool; }
  /// False for a bool.
  constexpr bool is_integral() const { return kind_ == Kind::Integer; }
  /// Whether it was given as a real.
  constexpr bool is_floating_point() const { return kind_ == Kind::Real; }

  /// Whether it is within the range of `T`, once an integer type has dropped its fraction.
  template <typename T>
  constexpr bool fits() const {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::same_as<T, bool>) {
      return true;
    } else if constexpr (std::floating_point<T>) {
      const double size = real_ < 0 ? -real_ : real_;
      return !(size > Limits::max()) || size == std::numeric_limits<double>::infinity();
    } else if (is_floating_point()) {
      constexpr auto kLeast = static_cast<double>(Limits::min());
      return (real_ == kLeast || real_ > kLeast - 1) &&
             real_ < static_cast<double>(Limits::max()) + 1;
    } else {
      return real_ < 0 ? integer_ >= static_cast<std::int64_t>(Limits::min())
                       : static_cast<std::uint64_t>(integer_) <=
                             static_cast<std::uint64_t>(Limits::max());
    }
  }

  /// Its value, converted as by `static_cast`. Throws Error unless it fits().
  template <typename T>
  constexpr T to() const {
    if (!fits<T>()) refuse(std::floating_point<T>, std::numeric_limits<T>::is_signed, sizeof(T));
    if (is_floating_point()) return static_cast<T>(real_);
    return real_ < 0 ? static_cast<T>(integer_)
                     : static_cast<T>(static_cast<std::uint64_t>(integer_));
  }

 private:
  enum class Kind : std::uint8_t { Bool, Integer, Real };

  [[noreturn]] void refuse(bool real, bool is_signed, std::size_t bytes) const;

  Kind kind_;
  std::int64_t integer_ = 0;  // From 2^63 on, only its bits.
  double real_ = 0;           // An integer's too.
};

}  // namespace weft
#pragma GCC visibility pop
