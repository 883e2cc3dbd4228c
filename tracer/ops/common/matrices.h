// Batches of matrices [batch, rows, columns], for the definitions of linear algebra and its rules.
#pragma once

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

// With its last two dimensions exchanged. Unlike the rest, it takes any rank from 2 on.
Value transposed(Value a);
// Each element's row and column, as int64. They broadcast against `a`.
Value row_numbers(Value a);
Value column_numbers(Value a);
// Whether each element is on the main diagonal. It broadcasts likewise.
Value on_diagonal(Value a);
// With the rest set to 0.
Value lower_triangle(Value a);
Value upper_triangle(Value a);
// The symmetric matrix with a's lower triangle.
Value symmetric_from_lower(Value a);
Value identity_like(Value a);
// Of square matrices, as [batch, 1, columns].
Value diagonal_row(Value a);
// The largest magnitude in each matrix, or 1 if that is 0, as [batch, 1, 1]. Squares of the
// quotients by it do not overflow.
Value scale_of(Value a);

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
