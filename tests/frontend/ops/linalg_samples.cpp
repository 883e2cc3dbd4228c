// weft::linalg, and the factorizations that it is made of.
#include <weft/weft.h>

#include <cmath>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

// These two have twins in tests/parity/linalg_peers.py.
Tensor regular(const Tensor& x) {
  return x + eye(x.size(-2), x.size(-1), like(x)) * (4 * x.size(-1));
}
Tensor symmetric(const Tensor& x) { return x + x.transpose(-1, -2); }

Tensors parts(const linalg::SignAndLog& found) { return {found.sign, found.logabsdet}; }
Tensors parts(const linalg::QR& found) { return {found.Q, found.R}; }
Tensors parts(const linalg::Eigenpairs& found) { return {found.eigenvalues, found.eigenvectors}; }
Tensors parts(const linalg::SVD& found) { return {found.U, found.S, found.Vh}; }

constexpr char kNoHalves[] = "PyTorch has no such op for the half types";

// The variants that make matrices singular or without bounds, where the libraries differ in what
// they do, and large ones that would be slow.
Row of_matrices(Row row) {
  return row.without("nan inf outlier offset long", "linalg_test.cpp has hard and large matrices");
}

}  // namespace

SAMPLES(linear_systems) {
  using namespace linalg;
  const Data square = reals({kAny, 3, 3});
  const Data sides = reals({kAny, 3, 2});
  const Data singular{{2, 2, 2}, {1, 0, 0, 1, 1, 2, 2, 4}};
  return {
      of_matrices(Row("solve", CALL(solve(regular(x[0]), x[1])),
                      "torch.linalg.solve(regular(x[0]), x[1])", {square, sides})),
      of_matrices(Row("solve", CALL(solve(x[0], x[1])), "torch.linalg.solve(*x)",
                      {{{2, 2}, {0, 2, 4, 1}}, line({6, 7})})
                      .gives(line({1, 3}))),
      of_matrices(Row("solve", CALL(solve(regular(x[0]), x[1])),
                      "torch.linalg.solve(regular(x[0]), x[1])",
                      {reals({9, 9}), reals({2, 9, 3})})),
      Row("solve", CALL(solve(x[0], x[1])), "torch.linalg.solve(*x)", {singular, line({1, 1})})
          .refused("solve: matrix 1 of the batch is singular"),
      Row("solve", CALL(solve(x[0], x[1])), "torch.linalg.solve(*x)", {reals({2, 3}), reals({2})})
          .refused("solve: A must be square"),
      of_matrices(
          Row("solve_triangular", CALL(solve_triangular(regular(x[0]), x[1], {.upper = true})),
              "torch.linalg.solve_triangular(regular(x[0]), x[1], upper=True)", {square, sides})),
      of_matrices(
          Row("solve_triangular",
              CALL(solve_triangular(x[0], x[1], {.unitriangular = true, .left = false})),
              "torch.linalg.solve_triangular(*x, upper=False, unitriangular=True, left=False)",
              {reals({9, 9}, -0.3, 0.3), reals({2, 9})})),
      of_matrices(Row("inv", CALL(inv(regular(x[0]))), "torch.linalg.inv(regular(x[0]))", {square})
                      .differs("half", kNoHalves)),
      Row("inv", CALL(inv(x[0])), "torch.linalg.inv(x[0])", {{{2, 2}, {1, 2, 2, 4}}})
          .refused("inv: the matrix is singular"),
      of_matrices(Row("det", CALL(det(x[0])), "torch.linalg.det(x[0])", {square})),
      of_matrices(Row("det", CALL(det(x[0])), "torch.linalg.det(x[0])", {{{2, 2}, {0, 2, 4, 1}}})
                      .gives({{}, {-8}})),
      of_matrices(Row("slogdet", CALL(parts(slogdet(flip(regular(x[0]), {-1})))),
                      "constant_sign(*torch.linalg.slogdet(regular(x[0]).flip(-1)))", {square})
                      .differs("half", kNoHalves)),
      of_matrices(Row("cholesky", CALL(cholesky(symmetric(regular(x[0])))),
                      "torch.linalg.cholesky(symmetric(regular(x[0])))", {square})),
      of_matrices(Row("cholesky", CALL(cholesky(symmetric(regular(x[0])), {.upper = true})),
                      "torch.linalg.cholesky(symmetric(regular(x[0])), upper=True)",
                      {reals({9, 9})})),
      Row("cholesky", CALL(cholesky(x[0])), "torch.linalg.cholesky(x[0])", {singular})
          .refused("cholesky: matrix 1 of the batch is not positive definite"),
  };
}

SAMPLES(decompositions) {
  using namespace linalg;
  const Data tall = reals({kAny, 3, 2});
  const Data wide = reals({2, 4});
  return {
      of_matrices(Row("qr", CALL(parts(qr(x[0]))), "torch.linalg.qr(x[0])", {tall})),
      of_matrices(Row("qr", CALL(parts(qr(x[0], {.complete = true}))),
                      "torch.linalg.qr(x[0], 'complete')", {wide})
                      .without("empty", "that makes it tall")),
      of_matrices(Row("eigh", CALL(parts(eigh(symmetric(x[0])))),
                      "signed_eigh(symmetric(x[0]), 'L')", {reals({kAny, 3, 3})})),
      of_matrices(
          Row("svd", CALL(parts(svd(x[0], {.full_matrices = false}))), "signed_svd(x[0])", {tall})),
      of_matrices(
          Row("svd", CALL(parts(svd(x[0], {.full_matrices = false}))), "signed_svd(x[0])", {wide})),
      of_matrices(Row("pinv", CALL(pinv(regular(x[0]))), "torch.linalg.pinv(regular(x[0]))", {tall})
                      .differs("half", kNoHalves)),
      of_matrices(Row("lstsq", CALL(lstsq(regular(x[0]), x[1]).solution),
                      "torch.linalg.lstsq(regular(x[0]), x[1], driver='gelsd').solution",
                      {tall, reals({kAny, 3, 2})})
                      .differs("half", kNoHalves)),
  };
}

// Each takes a flat batch that is not empty. The public ops hold their derivatives to PyTorch's.
SAMPLES(factorizations) {
  const auto inner = [](const char* op, std::vector<Data> inputs,
                        const ir::Attributes& attributes = {},
                        std::source_location at = std::source_location::current()) {
    const auto call = [=](const Tensors& x) {
      Tensors wide;
      for (const Tensor& input : x)
        wide.push_back(input.is_floating_point() ? input.detach().to(DType::Float64) : input);
      return apply_op(op, wide, attributes);
    };
    return Row(op, call, "", std::move(inputs), at)
        .constant()
        .without("bool integers half float32 nan inf outlier offset long empty scalar odd limits",
                 "only linalg calls it, with matrices that it has checked");
  };
  const auto matrix = [](const std::vector<double>& values) { return Data{{1, 2, 2}, values}; };
  const Data a = matrix({0, 2, 4, 1});
  const Data lu = matrix({4, 1, 0, 2});
  const Data rows{{1, 2}, {1, 0}, DType::Int64};
  const Data side{{1, 2, 1}, {6, 7}};
  return {
      inner("lu_factor", {a}).gives(lu).gives(rows),
      inner("lu_solve", {a, lu, rows, side}, {false}).gives({{1, 2, 1}, {1, 3}}),
      inner("lu_determinant", {a, lu, rows}).gives(line({-8})),
      inner("lu_log_determinant", {a, lu, rows}).gives(line({std::log(8.0)})),
      inner("triangular_solve", {lu, side}, {true, false}).gives({{1, 2, 1}, {0.625, 3.5}}),
      inner("cholesky_factor", {{{1, 1, 1}, {4}}})
          .gives({{1, 1, 1}, {2}})
          .gives(line({0}, DType::Int32)),
      inner("qr_factor", {{{1, 1, 1}, {3}}}).gives({{1, 1, 1}, {1}}).gives({{1, 1, 1}, {3}}),
      inner("eigh_factor", {matrix({3, 0, 0, 2})})
          .gives({{1, 2}, {2, 3}})
          .gives(matrix({0, 1, 1, 0})),
      inner("svd_factor", {{{1, 1, 1}, {3}}})
          .gives({{1, 1, 1}, {1}})
          .gives({{1, 1}, {3}})
          .gives({{1, 1, 1}, {1}}),
      inner("pseudo_inverse", {a, lu}).gives(lu),
  };
}

}  // namespace weft::test
