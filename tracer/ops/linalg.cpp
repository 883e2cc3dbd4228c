// The ops of weft::linalg. They flatten the batch, check the matrices, and leave the work to those
// of factorizations.cpp. Half types are computed in float32.
#include <limits>
#include <utility>

#include "runtime/types/number.h"
#include "tracer/ops/common/definition.h"
#include "tracer/ops/common/matrices.h"
#include "tracer/ops/common/op_table.h"
#include "tracer/ops/common/slices.h"
#include "tracer/ops/reductions.h"

namespace weft::ir::ops {
namespace {

// An op's input `A`, as a flat batch.
class Matrices {
 public:
  explicit Matrices(const Call& call) : call_(call), dtype_(call.real("A").dtype()) {
    const Extents shape = call["A"].shape();
    if (shape.size() < 2) call.refuse("A must be a matrix or a batch of them, but is {}", shape);
    batch = sizes_between(shape, 0, shape.size() - 2);
    rows = shape[shape.size() - 2];
    columns = shape.back();
    a = reshape(widen(call["A"]), {batch.numel(), rows, columns});
  }

  const Matrices& square() const {
    if (rows != columns) call_.refuse("A must be square, but is {}", call_["A"].shape());
    return *this;
  }

  bool is_empty() const { return a.shape().has_zero(); }

  // Fails the run unless all of `ok` holds. Its first dimension is the batch.
  void require(Value ok, std::string_view fault) const {
    ok = all(ok, dim_range(1, ok.type().rank()));
    if (batch.empty()) return check(ok, format_text("{}: the matrix {}", call_.name(), fault));
    check(ok, positions(ok.builder(), batch.numel()),
          format_text("{}: matrix {{}} of the batch {}", call_.name(), fault));
  }

  // For an iteration, which may never end on a NaN.
  Value finite(Value read) const {
    const Value ok = abs(read) < std::numeric_limits<double>::infinity();
    require(ok, "has an infinity or a NaN");
    return where(ok, a, 0);
  }

  // A flat batch of results, with the input's batch dimensions and dtype.
  Value result(Value flat) const {
    const Extents shape = flat.shape();
    return convert(reshape(flat, joined(batch, sizes_between(shape, 1, shape.size()))), dtype_);
  }

  // A flat batch of zeros that depend on `a`, which is empty.
  Value zeros(const Extents& each) const {
    return broadcast_to(sum(a, {0, 1, 2}), joined(Extents{batch.numel()}, each));
  }

  Factored factored() const {
    if (is_empty()) return {a, a, convert(zeros({rows}), DType::Int64)};
    const Value constant = stop_gradient(a);
    const std::vector<Value> results = a.builder().apply(table_op<"lu_factor">(), {&constant, 1});
    return {a, results[0], results[1]};
  }

  Factored invertible() const {
    const Factored factors = factored();
    if (!is_empty()) require(ne(diagonal_row(factors.lu), 0), "is singular");
    return factors;
  }

  Extents batch;
  Size rows;
  Size columns;
  Value a;

 private:
  const Call& call_;
  DType dtype_;
};

// The input `B` of A X = B, with its batch and A's broadcast together.
class RightSides {
 public:
  RightSides(const Call& call, const Matrices& matrices, bool may_be_vectors)
      : own_(matrices.batch) {
    Value given = call.typed_like("A", "B");
    dtype_ = given.dtype();
    const Extents shape = given.shape();
    are_vectors_ = may_be_vectors && (shape.size() == 1 || shape == joined(own_, {matrices.rows}));
    if (are_vectors_) given = unsqueeze(given, {shape.size()});
    const std::size_t rank = given.type().rank();
    const auto both =
        rank < 2 ? std::nullopt : broadcast_shapes(own_, sizes_between(given.shape(), 0, rank - 2));
    if (!both || given.shape()[rank - 2] != matrices.rows) {
      call.refuse("B must have the rows of A {} and a batch that broadcasts with its, but is {}",
                  call["A"].shape(), shape);
    }
    batch_ = *both;
    b = flat(widen(given), {matrices.rows, given.shape().back()});
  }

  // Something of each of A's matrices, for each system.
  Value spread(Value of_each) const {
    const Extents each = sizes_between(of_each.shape(), 1, of_each.type().rank());
    return flat(reshape(of_each, joined(own_, each)), each);
  }

  Value result(Value x) const {
    const Extents each = are_vectors_ ? Extents{x.shape()[1]} : Extents{x.shape()[1], x.shape()[2]};
    return convert(reshape(x, joined(batch_, each)), dtype_);
  }

  Value b;

 private:
  Value flat(Value x, const Extents& each) const {
    return reshape(broadcast_to(x, joined(batch_, each)), joined(Extents{batch_.numel()}, each));
  }

  Extents own_;
  Extents batch_;
  DType dtype_;
  bool are_vectors_;
};

Value lu_solve(const Call& call) {
  const Value lu = call["lu"];
  const Value b = call["b"];
  if (b.shape().has_zero()) return b;
  const Value rows = broadcast_to(unsqueeze(call["rows"], {2}), b.shape());
  if (!call.get<bool>("transposed")) {
    return solve_triangle(lu, solve_triangle(lu, gather(b, rows, 1), Triangle::Lower, true),
                          Triangle::Upper);
  }
  const Value turned = transposed(lu);
  const Value x =
      solve_triangle(turned, solve_triangle(turned, b, Triangle::Lower), Triangle::Upper, true);
  return scatter(zeros_like(x), 1, rows, x, Write::Distinct);
}

// 1 for an even permutation, and -1 for an odd one.
Value parity_of(Value rows, DType dtype) {
  const Value down = unsqueeze(rows, {2});
  const Value across = unsqueeze(rows, {1});
  const Value earlier = row_numbers(down);
  const Value is_before = earlier < column_numbers(across);
  const Value inversions = sum(convert(is_before & (down > across), DType::Int32), {1, 2});
  return convert(1 - (inversions & 1) * 2, dtype);
}

Value lu_determinant(const Call& call) {
  const Value product = prod(diagonal_row(call["lu"]), {1, 2});
  return product * parity_of(call["rows"], product.dtype()) + 0;
}

Value lu_log_determinant(const Call& call) {
  return sum(log(abs(diagonal_row(call["lu"]))), {1, 2});
}

Value solve(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  const RightSides sides(call, matrices, /*may_be_vectors=*/true);
  const auto [a, lu, rows] = matrices.invertible();
  return sides.result(
      Factored{sides.spread(a), sides.spread(lu), sides.spread(rows)}.solve(sides.b, false));
}

Value solve_triangular(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  const RightSides sides(call, matrices, /*may_be_vectors=*/false);
  const bool unit = call.get<bool>("unitriangular");
  if (!unit && !matrices.is_empty())
    matrices.require(ne(diagonal_row(matrices.a), 0), "is singular");
  if (sides.b.shape().has_zero()) return sides.result(matmul(sides.spread(matrices.a), sides.b));
  const Triangle triangle = call.get<bool>("upper") ? Triangle::Upper : Triangle::Lower;
  return sides.result(solve_triangle(sides.spread(matrices.a), sides.b, triangle, unit));
}

Value inv(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  return matrices.result(matrices.invertible().solve(identity_like(matrices.a), false));
}

Value det(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  return matrices.result(matrices.is_empty() ? matrices.zeros({}) + 1
                                             : matrices.factored().determinant());
}

std::vector<Value> slogdet(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  if (matrices.is_empty())
    return {matrices.result(matrices.zeros({}) + 1), matrices.result(matrices.zeros({}))};
  const auto [a, lu, rows] = matrices.factored();
  const Value signs = prod(ir::call(table_op<"sign">(), {diagonal_row(lu)}), {1, 2});
  return {matrices.result(signs * parity_of(rows, a.dtype()) + 0),
          matrices.result(ir::call(table_op<"lu_log_determinant">(), {a, lu, rows}))};
}

Value cholesky(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  if (matrices.is_empty()) return matrices.result(matrices.a);
  const bool upper = call.get<bool>("upper");
  const Value a = upper ? transposed(matrices.a) : matrices.a;
  const std::vector<Value> results = call.builder().apply(table_op<"cholesky_factor">(), {&a, 1});
  // Not every LAPACK stops at a NaN.
  const Value is_positive = all(diagonal_row(results[0]) > 0, {1, 2});
  matrices.require(is_positive & eq(results[1], 0), "is not positive definite");
  const Value l = lower_triangle(results[0]);
  return matrices.result(upper ? transposed(l) : l);
}

// `q` and then unit columns that make it square and orthogonal. Those have no gradient.
Value completed(Value q) {
  const Extents shape = q.shape();
  if (shape[1] == shape[2]) return q;
  const Value blank = constant(q.builder(), 0, {q.dtype(), {shape[0], shape[1], shape[1]}});
  const Value whole =
      q.shape().has_zero()
          ? identity_like(blank)
          : ir::call(table_op<"qr_factor">(), {update_slice(blank, stop_gradient(q), 2, 0)});
  return update_slice(whole, q, 2, 0);
}

std::vector<Value> qr(const Call& call) {
  const Matrices matrices(call);
  const Size rank = matrices.rows < matrices.columns ? matrices.rows : matrices.columns;
  Value q = matrices.zeros({matrices.rows, rank});
  Value r = matrices.zeros({rank, matrices.columns});
  if (!matrices.is_empty()) {
    const Value left = slice(matrices.a, 2, 0, rank);
    const std::vector<Value> factors = call.builder().apply(table_op<"qr_factor">(), {&left, 1});
    q = factors[0];
    r = upper_triangle(slice(factors[1], 1, 0, rank));
    if (rank < matrices.columns) {
      const Value rest = slice(matrices.a, 2, rank, matrices.columns - rank);
      r = concatenate(std::array{r, matmul(transposed(q), rest)}, 2);
    }
  }
  if (!call.get<bool>("complete")) return {matrices.result(q), matrices.result(r)};
  return {matrices.result(completed(q)),
          matrices.result(update_slice(zeros_like(matrices.a), r, 1, 0))};
}

// For each column, the sign of its largest element, so that every device gives the same vectors. Of
// elements that only rounding tells apart, the first counts.
Value signs_of_columns(Value vectors) {
  const Value fixed = stop_gradient(vectors);
  const Value size = abs(fixed);
  const Value first = first_index(size >= unsqueeze(amax(size, {1}), {1}) * (1 - 0x1p-10), {1});
  return copysign(1, gather(fixed, unsqueeze(convert(first, DType::Int64), {1}), 1));
}

std::vector<Value> eigh(const Call& call) {
  const Matrices matrices = Matrices(call).square();
  if (matrices.is_empty())
    return {matrices.result(matrices.zeros({matrices.rows})), matrices.result(matrices.a)};
  const bool upper = call.get<bool>("upper");
  Value a = matrices.finite(upper ? upper_triangle(matrices.a) : lower_triangle(matrices.a));
  if (upper) a = transposed(a);
  const std::vector<Value> results = call.builder().apply(table_op<"eigh_factor">(), {&a, 1});
  matrices.require(~is_nan(results[0]), "has eigenvalues on which the iteration did not converge");
  return {matrices.result(results[0]), matrices.result(results[1] * signs_of_columns(results[1]))};
}

// Reduced, and flat.
struct Singular {
  Value u;
  Value values;
  Value vh;
};

Singular singular_of(const Matrices& matrices) {
  const bool is_wide = matrices.rows < matrices.columns;
  const Size rank = is_wide ? matrices.rows : matrices.columns;
  if (matrices.is_empty()) {
    return {matrices.zeros({matrices.rows, rank}), matrices.zeros({rank}),
            matrices.zeros({rank, matrices.columns})};
  }
  Value a = matrices.finite(matrices.a);
  if (is_wide) a = transposed(a);
  const std::vector<Value> results = a.builder().apply(table_op<"svd_factor">(), {&a, 1});
  matrices.require(~is_nan(results[1]),
                   "has singular values on which the iteration did not converge");
  if (is_wide) return {transposed(results[2]), results[1], transposed(results[0])};
  return {results[0], results[1], results[2]};
}

std::vector<Value> svd(const Call& call) {
  const Matrices matrices(call);
  auto [u, values, vh] = singular_of(matrices);
  if (!matrices.is_empty()) {
    const Value signs = signs_of_columns(u);
    u = u * signs;
    vh = vh * transposed(signs);
  }
  if (call.get<bool>("full_matrices")) {
    u = completed(u);
    vh = transposed(completed(transposed(vh)));
  }
  return {matrices.result(u), matrices.result(values), matrices.result(vh)};
}

// Flat.
struct PseudoInverse {
  Value matrix;
  Value rank;
  Value singular_values;
};

// A negative `rcond` stands for the usual one.
PseudoInverse pseudo_inverse_of(const Call& call, const Matrices& matrices) {
  const auto [u, values, vh] = singular_of(matrices);
  if (matrices.is_empty())
    return {transposed(matrices.a), convert(matrices.zeros({}), DType::Int64), values};
  const Value given = convert(call["rcond"], values.dtype());
  const Value usual = constant(call.builder(), max(matrices.rows, matrices.columns), given.type()) *
                      epsilon_of(values.dtype());
  const Value counts = values > slice(values, 1, 0, 1) * where(given < 0, usual, given);
  const Value inverses = unsqueeze(where(counts, 1 / values, 0), {1});
  const Value scaled = transposed(vh) * inverses;
  const Value inverse = stop_gradient(matmul(scaled, transposed(u)));
  return {ir::call(table_op<"pseudo_inverse">(), {matrices.a, inverse}),
          sum(convert(counts, DType::Int64), {1}), values};
}

Value pinv(const Call& call) {
  const Matrices matrices(call);
  return matrices.result(pseudo_inverse_of(call, matrices).matrix);
}

std::vector<Value> lstsq(const Call& call) {
  const Matrices matrices(call);
  const RightSides sides(call, matrices, /*may_be_vectors=*/true);
  const auto [inverse, rank, values] = pseudo_inverse_of(call, matrices);
  return {sides.result(matmul(sides.spread(inverse), sides.b)), reshape(rank, matrices.batch),
          matrices.result(values)};
}

}  // namespace

void list_linalg(Table& table) {
  const auto flag = attribute<bool>;
  // These four take a matrix only for its gradient's sake.
  table.add("lu_solve", {"a", "lu", "rows", "b"}, {flag("transposed")}, lu_solve);
  table.add("lu_determinant", {"a", "lu", "rows"}, {}, lu_determinant);
  table.add("lu_log_determinant", {"a", "lu", "rows"}, {}, lu_log_determinant);
  table.add("pseudo_inverse", {"a", "inverse"}, {},
            [](const Call& call) { return call["inverse"]; });

  table.add("solve", {"A", "B"}, {}, solve);
  table.add("solve_triangular", {"A", "B"}, {flag("upper"), flag("unitriangular")},
            solve_triangular);
  table.add("inv", {"A"}, {}, inv);
  table.add("det", {"A"}, {}, det);
  table.add("slogdet", {"A"}, {"sign", "logabsdet"}, {}, slogdet);
  table.add("cholesky", {"A"}, {flag("upper")}, cholesky);
  table.add("qr", {"A"}, {"Q", "R"}, {flag("complete")}, qr);
  table.add("eigh", {"A"}, {"eigenvalues", "eigenvectors"}, {flag("upper")}, eigh);
  table.add("svd", {"A"}, {"U", "S", "Vh"}, {flag("full_matrices")}, svd);
  table.add("pinv", {"A", "rcond"}, {}, pinv);
  table.add("lstsq", {"A", "B", "rcond"}, {"solution", "rank", "singular_values"}, {}, lstsq);
}

}  // namespace weft::ir::ops
