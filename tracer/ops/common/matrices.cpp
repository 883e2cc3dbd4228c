#include "tracer/ops/common/matrices.h"

#include "tracer/ops/common/op_table.h"

namespace weft::ir::ops {

Value transposed(Value a) {
  const auto last = static_cast<std::int64_t>(a.type().rank()) - 1;
  return transpose(a, last - 1, last);
}

Value row_numbers(Value a) { return iota(a.builder(), 1, {DType::Int64, {1, a.shape()[1], 1}}); }

Value column_numbers(Value a) { return iota(a.builder(), 2, {DType::Int64, {1, 1, a.shape()[2]}}); }

Value on_diagonal(Value a) {
  const Value row = row_numbers(a);
  return eq(row, column_numbers(a));
}

Value lower_triangle(Value a) {
  const Value row = row_numbers(a);
  return where(row >= column_numbers(a), a, 0);
}

Value upper_triangle(Value a) {
  const Value row = row_numbers(a);
  return where(row <= column_numbers(a), a, 0);
}

Value symmetric_from_lower(Value a) {
  const Value row = row_numbers(a);
  const Value is_lower = row >= column_numbers(a);
  return where(is_lower, a, transposed(a));
}

Value identity_like(Value a) { return broadcast_to(convert(on_diagonal(a), a.dtype()), a.shape()); }

Value diagonal_row(Value a) {
  return gather(a, broadcast_to(column_numbers(a), {a.shape()[0], 1, a.shape()[2]}), 1);
}

Value scale_of(Value a) {
  const Value largest = unsqueeze(amax(abs(a), {1, 2}), {1, 2});
  return where(eq(largest, 0), 1, largest);
}

Value solve_triangle(Value a, Value b, Triangle triangle, bool unit) {
  return call(table_op<"triangular_solve">(), {a, b}, {triangle == Triangle::Upper, unit});
}

Value Factored::solve(Value b, bool with_transpose) const {
  return call(table_op<"lu_solve">(), {a, lu, rows, b}, {with_transpose});
}

Value Factored::determinant() const { return call(table_op<"lu_determinant">(), {a, lu, rows}); }

}  // namespace weft::ir::ops
