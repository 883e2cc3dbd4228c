#include <weft/linalg.h>

#include <weft/guards.h>
#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/promotion.h"

namespace weft::linalg {
namespace {

using ops::autocast_up;
using ops::record;
using ops::record_all;

Scalar cutoff_of(std::string_view owner, const RankOptions& options) {
  if (options.rcond) detail::check_at_least(owner, "rcond", *options.rcond, 0);
  return options.rcond.value_or(-1);
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b) {
  return record<"solve">({autocast_up(a), autocast_up(b)});
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options) {
  // Arguments that are no matrices are refused by the op.
  if (options.left || !a.defined() || !b.defined() || a.dim() < 2 || b.dim() < 2) {
    return record<"solve_triangular">({autocast_up(a), autocast_up(b)},
                                      {options.upper, options.unitriangular});
  }
  return solve_triangular(a.transpose(-1, -2), b.transpose(-1, -2),
                          {!options.upper, options.unitriangular})
      .transpose(-1, -2);
}

Tensor inv(const Tensor& a) { return record<"inv">({autocast_up(a)}); }

Tensor det(const Tensor& a) { return record<"det">({autocast_up(a)}); }

SignAndLog slogdet(const Tensor& a) {
  const auto results = record_all<"slogdet">({autocast_up(a)});
  return {results[0], results[1]};
}

Tensor cholesky(const Tensor& a, const TriangleOptions& options) {
  return record<"cholesky">({autocast_up(a)}, {options.upper});
}

QR qr(const Tensor& a, const QROptions& options) {
  const auto results = record_all<"qr">({autocast_up(a)}, {options.complete});
  if (options.complete && results[0].requires_grad() && a.size(-2) > a.size(-1)) {
    fail(
        "qr: the complete factors of {}, which has more rows than columns, have no derivative; "
        "detach() it, or use the reduced ones",
        a.shape());
  }
  return {results[0], results[1]};
}

Eigenpairs eigh(const Tensor& a, const TriangleOptions& options) {
  const auto results = record_all<"eigh">({autocast_up(a)}, {options.upper});
  return {results[0], results[1]};
}

SVD svd(const Tensor& a, const SVDOptions& options) {
  const auto results = record_all<"svd">({autocast_up(a)}, {options.full_matrices});
  return {results[0], results[1], results[2]};
}

Tensor pinv(const Tensor& a, const RankOptions& options) {
  return record<"pinv">({autocast_up(a), cutoff_of("pinv", options)});
}

LeastSquares lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  const auto results =
      record_all<"lstsq">({autocast_up(a), autocast_up(b), cutoff_of("lstsq", options)});
  return {results[0], results[1], results[2]};
}

}  // namespace weft::linalg
