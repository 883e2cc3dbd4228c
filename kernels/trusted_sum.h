// A sum in float64, which also tells how far from it a call's result may be.
#pragma once

#include <weft/dtype.h>

#include <cmath>

#include "runtime/types/number.h"

namespace weft::kernels {

struct TrustedSum {
  void add(double term) { add(term, std::abs(term)); }
  // For a term whose errors are relative to a larger `size`, as a difference's are.
  void add(double term, double size) {
    value += term;
    magnitudes += size;
    squares += size * size;
  }

  // For a `result` of terms like these. It leaves room for additions in any order, and for rounding
  // the result, and a few partial sums or a factor of each term, to `dtype`.
  double tolerance(DType dtype, double result) const {
    const double additions = 512 * epsilon_of(dtype == DType::Float64 ? dtype : DType::Float32);
    return additions * magnitudes + 2 * epsilon_of(dtype) * (std::abs(result) + std::sqrt(squares));
  }

  double value = 0;
  double magnitudes = 0;
  double squares = 0;
};

// The type whose rounding a product's factors may suffer. TF32 has float16's digits.
inline DType factor_type(DType dtype, bool allow_tf32) {
  return dtype == DType::Float32 && allow_tf32 ? DType::Float16 : dtype;
}

}  // namespace weft::kernels
