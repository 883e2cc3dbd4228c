#pragma once

#include <concepts>
#include <cstdint>

namespace weft {

/// A C++ number given to an op. It is a run-time argument: a new value never compiles a new
/// program. As in PyTorch, only its kind takes part in type promotion.
class Scalar {
 public:
  template <std::integral T>
  constexpr Scalar(T value)
      : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer),
        integer_(static_cast<std::int64_t>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : kind_(Kind::Real), real_(static_cast<double>(value)) {}

  constexpr bool is_bool() const { return kind_ == Kind::Bool; }
  /// False for a bool.
  constexpr bool is_integral() const { return kind_ == Kind::Integer; }
  constexpr bool is_floating_point() const { return kind_ == Kind::Real; }

  template <typename T>
  constexpr T to() const {
    return is_floating_point() ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  enum class Kind : std::uint8_t { Bool, Integer, Real };

  Kind kind_;
  std::int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace weft
