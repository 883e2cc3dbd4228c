// Batches of matrices [batch, rows, columns], for the definitions of linear algebra and its rules.
#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

Value transposed(Value a);
// Each element's row and column, as int64. They broadcast against `a`.
Value row_numbers(Value a);
Value column_numbers(Value a);
// With the rest set to 0.
Value lower_triangle(Value a);
Value upper_triangle(Value a);
Value identity_like(Value a);
// Of square matrices, as [batch, 1, columns].
Value diagonal_row(Value a);
// The gap between 1 and the next float32 or float64.
double epsilon_of(DType dtype);

enum class Triangle : std::uint8_t { Lower, Upper };
// The op triangular_solve.
Value solve_triangle(Value a, Value b, Triangle triangle, bool unit = false);

// A square matrix, with the results of lu_factor for it. Gradients go to `a` alone.
struct Factored {
  Value a;
  Value lu;
  Value rows;

  // Solves for the columns of `b`, with `a` or with its transpose.
  Value solve(Value b, bool with_transpose) const;
  Value determinant() const;
};

}  // namespace weft::ir::ops
