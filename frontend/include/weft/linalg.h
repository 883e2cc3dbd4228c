/// @file
/// Solving with matrices, and factoring them. `a` is a matrix, or has any batch dimensions before
/// its last two. Everything is differentiable, and the half types are computed in float32.
///
/// A matrix that an op cannot take, such as a singular one, is an error that gives its place in the
/// flattened batch.
#pragma once

#include <weft/tensor.h>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
/// Linear algebra.
namespace weft::linalg {

/// The `X` for which `A X = B`. `b` holds matrices, whose batch broadcasts with that of `a`, or
/// vectors: one, or one for each matrix.
Tensor solve(const Tensor& a, const Tensor& b);

/// For solve_triangular().
struct SolveTriangularOptions {
  /// Which triangle of `a` is read.
  bool upper = false;
  /// Whether the diagonal is taken to be ones, and is not read.
  bool unitriangular = false;
  /// If false, `X A = B` is solved.
  bool left = true;
};

/// solve() for a triangular `a`, and matrices `b`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options);

/// The inverse. solve() is faster and more accurate than a product with it.
Tensor inv(const Tensor& a);
/// The determinant, which is 0 for a singular matrix.
Tensor det(const Tensor& a);

/// What slogdet() gives.
struct SignAndLog {
  /// -1, 1, or 0 for a singular matrix.
  Tensor sign;
  /// The logarithm of the absolute value.
  Tensor logabsdet;
};

/// The determinant, in a form that does not overflow.
SignAndLog slogdet(const Tensor& a);

/// For cholesky() and eigh().
struct TriangleOptions {
  /// Which triangle of the symmetric matrix is read.
  bool upper = false;
};

/// The lower triangular `L` for which `A = L Lᵀ`, or with `upper` its transpose. `a` must be
/// positive definite.
Tensor cholesky(const Tensor& a, const TriangleOptions& options = {});

/// What qr() gives: `A = Q R`.
struct QR {
  /// Its columns are orthonormal.
  Tensor Q;
  /// Upper triangular.
  Tensor R;
};

/// For qr().
struct QROptions {
  /// Whether `Q` is square. For a matrix with more rows than columns, that has no derivative.
  bool complete = false;
};

/// The QR factorization.
QR qr(const Tensor& a, const QROptions& options = {});

/// What eigh() gives.
struct Eigenpairs {
  /// In ascending order.
  Tensor eigenvalues;
  /// Columns of length 1. The largest element of each is positive, on every device.
  Tensor eigenvectors;
};

/// The eigenvalues and eigenvectors of a symmetric matrix. As in PyTorch, the gradient of the
/// eigenvectors is not finite where eigenvalues repeat.
Eigenpairs eigh(const Tensor& a, const TriangleOptions& options = {});

/// What svd() gives: `A = U diag(S) Vh`.
struct SVD {
  /// Orthonormal columns. The largest element of each is positive, on every device.
  Tensor U;
  /// In descending order.
  Tensor S;
  /// Orthonormal rows.
  Tensor Vh;
};

/// For svd().
struct SVDOptions {
  /// Whether `U` and `Vh` are square. The columns or rows that this adds have no gradient.
  bool full_matrices = true;
};

/// The singular value decomposition. The gradient of the singular vectors is not finite where
/// singular values repeat.
SVD svd(const Tensor& a, const SVDOptions& options = {});

/// For pinv() and lstsq().
struct RankOptions {
  /// Singular values up to this share of the largest count as zero. By default it is the dtype's
  /// epsilon times the larger size.
  std::optional<double> rcond = std::nullopt;
};

/// The Moore-Penrose pseudo-inverse.
Tensor pinv(const Tensor& a, const RankOptions& options = {});

/// What lstsq() gives.
struct LeastSquares {
  /// Of those with the least residual, the one with the least norm.
  Tensor solution;
  /// That of each matrix, as int64.
  Tensor rank;
  /// Those of each matrix.
  Tensor singular_values;
};

/// The `X` that minimises `|A X - B|`, for `a` of any shape and rank. `b` is as for solve().
LeastSquares lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

}  // namespace weft::linalg
#pragma GCC visibility pop
