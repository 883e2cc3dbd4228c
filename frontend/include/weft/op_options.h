// The trailing options of ops that are both functions and methods of Tensor.
#pragma once

#include <weft/dtype.h>
#include <weft/scalar.h>

#include <cstdint>
#include <optional>

namespace weft {

enum class RoundingMode : std::uint8_t {
  /// Towards 0, as C++ divides integers.
  Trunc,
  /// Towards minus infinity, as Python's `//` does.
  Floor,
};

struct DivOptions {
  /// By default the division is true, and integers give float32.
  std::optional<RoundingMode> rounding_mode = std::nullopt;
};

struct RoundOptions {
  /// The digits to keep after the point. -2 rounds to hundreds.
  std::int64_t decimals = 0;
};

struct LogitOptions {
  /// The input is first clamped to [eps, 1 - eps].
  std::optional<double> eps = std::nullopt;
};

struct NanToNumOptions {
  double nan = 0;
  /// By default the largest finite value of the dtype.
  std::optional<double> posinf = std::nullopt;
  /// By default the lowest.
  std::optional<double> neginf = std::nullopt;
};

/// For addcmul() and addcdiv().
struct AddcOptions {
  /// Multiplies the product or the quotient.
  Scalar value = 1;
};

/// For addmm(), addmv() and baddbmm().
struct AddmmOptions {
  /// Multiplies the input. With 0 the input is ignored, even its NaNs.
  Scalar beta = 1;
  /// Multiplies the product.
  Scalar alpha = 1;
};

struct NormOptions {
  /// 0 counts the elements that are not 0. The infinities give the largest and least magnitude.
  double p = 2;
  bool keepdim = false;
  /// The input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
};

struct SortOptions {
  bool descending = false;
  /// Changes nothing: equal elements always keep their order.
  bool stable = false;
};

struct TopkOptions {
  bool largest = true;
  /// Changes nothing: the results are always in order.
  bool sorted = true;
};

struct MultinomialOptions {
  bool replacement = false;
};

}  // namespace weft
