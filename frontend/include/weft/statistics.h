/// @file
/// Counting, quantiles and differences.
#pragma once

#include <weft/tensor.h>
#include <cstdint>
#include <optional>
#include <source_location>

#pragma GCC visibility push(default)
namespace weft {

/// For bincount().
struct BincountOptions {
  /// What each element adds in place of 1. The sums are float32 if it is, and otherwise float64.
  Tensor weights = {};
  /// The least length of the result.
  std::int64_t minlength = 0;
};

/// How often each of 0, 1, ... comes up in a vector of integers. The largest is read, which inside
/// `jit` is a break.
Tensor bincount(const Tensor& input, const BincountOptions& options = {},
                std::source_location at = std::source_location::current());

/// For histc().
struct HistcOptions {
  /// The number of bins, which have one width.
  std::int64_t bins = 100;
  /// The lower end of the first bin. If it equals `max`, the range is that of the input.
  double min = 0;
  /// The upper end of the last bin, which is included.
  double max = 0;
};

/// A histogram of all the elements, in their dtype. Those outside the range are not counted.
Tensor histc(const Tensor& input, const HistcOptions& options = {});

/// What unique() gives.
struct Unique {
  /// Each distinct element or slice, in ascending order. Every NaN is distinct.
  Tensor values;
  /// For each of the input, its place in `values`.
  Tensor inverse;
  /// How often each of `values` comes up.
  Tensor counts;
};

/// The distinct elements, or the distinct slices along `dim`. Their number is read, which inside
/// `jit` is a break.
Unique unique(const Tensor& input, std::optional<std::int64_t> dim = std::nullopt,
              std::source_location at = std::source_location::current());

/// What quantile() gives between two elements.
enum class QuantileInterpolation : std::uint8_t { Linear, Lower, Higher, Midpoint, Nearest };

/// For quantile().
struct QuantileOptions {
  /// Whether the dimension stays, with size 1.
  bool keepdim = false;
  /// For a quantile that falls between two elements.
  QuantileInterpolation interpolation = QuantileInterpolation::Linear;
};

/// The value that the share `q` of the elements along `dim` lie below, or of all the elements. NaN
/// if there is one. A vector `q` gives the result a first dimension.
Tensor quantile(const Tensor& input, const Tensor& q,
                std::optional<std::int64_t> dim = std::nullopt,
                const QuantileOptions& options = {});
Tensor quantile(const Tensor& input, double q, std::optional<std::int64_t> dim = std::nullopt,
                const QuantileOptions& options = {});

/// For diff().
struct DiffOptions {
  /// Is put before the input.
  Tensor prepend = {};
  /// Is put after it.
  Tensor append = {};
};

/// Each element along `dim` minus the one before it, `n` times over.
Tensor diff(const Tensor& input, std::int64_t n = 1, std::int64_t dim = -1,
            const DiffOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
