// The claimable ops on batches of matrices [batch, rows, columns], in float32 or float64.
//
//   lu_factor(a) -> (lu, rows)
//       `a` is square, and is factored with partial pivoting: row i of L U is its row rows[i]. L is
//       below the diagonal, without its ones. Where a pivot is 0, its column is not divided.
//   triangular_solve(a, b) {upper, unit} -> x
//       Reads one triangle of `a`, and with `unit` not its diagonal.
//   cholesky_factor(a) -> (l, failed)
//       Uses the lower triangles only. The int32 `failed` is 0 if the matrix is positive definite.
//   qr_factor(a) -> (q, r)
//       Uses Householder reflections, and needs rows >= columns. Both results have a's shape, and
//       only the upper triangle of `r` means anything.
//   eigh_factor(a) -> (values, vectors)
//       `a` is finite, and is taken to be symmetric, from its lower triangle. The values ascend.
//   svd_factor(a) -> (u, values, vh)
//       `a` is finite, with rows >= columns. The factors are reduced, and the values descend.
//
// The signs of singular vectors and eigenvectors are open. Where an iteration does not converge,
// the values are NaN.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace weft::kernels {

enum class LinalgOp : std::uint8_t { Lu, Triangular, Cholesky, Qr, Eigh, Svd };

inline constexpr std::array kLinalgOps = {"lu_factor", "triangular_solve", "cholesky_factor",
                                          "qr_factor", "eigh_factor",      "svd_factor"};

inline std::optional<LinalgOp> linalg_op_of(std::string_view name) {
  for (std::size_t i = 0; i < kLinalgOps.size(); ++i) {
    if (name == kLinalgOps[i]) return static_cast<LinalgOp>(i);
  }
  return std::nullopt;
}

}  // namespace weft::kernels
