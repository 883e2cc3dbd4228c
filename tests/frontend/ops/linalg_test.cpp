// Factors that multiply back to their matrix, at sizes on both sides of each path's limit, and hard
// matrices.
#include <utility>

#include "tests/frontend/modes.h"

namespace weft {
namespace {

class Factoring : public test::ModeTest {
 protected:
  static TensorOptions wide() { return {.dtype = DType::Float64, .device = device()}; }
  static Tensor turned(const Tensor& x) { return x.transpose(-1, -2); }
  static testing::AssertionResult agree(const Tensor& a, const Tensor& b) {
    if (allclose(a, b.expand(a.shape()), {.rtol = 1e-9, .atol = 1e-9}))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << a.shape() << " differ by " << abs(a - b).amax();
  }
};

TEST_P(Factoring, SquareMatricesComeBack) {
  const auto check = jit([](const Tensor& a) {
    const Tensor identity = eye(a.size(-1), wide());
    const Tensor positive = matmul(a, turned(a)) + identity;
    const Tensor l = linalg::cholesky(positive);
    const auto [values, vectors] = linalg::eigh(positive);
    EXPECT_TRUE(agree(matmul(a, linalg::inv(a)), identity));
    EXPECT_TRUE(agree(matmul(l, turned(l)), positive));
    EXPECT_TRUE(agree(matmul(vectors * values.unsqueeze(-2), turned(vectors)), positive));
    EXPECT_TRUE(agree(linalg::slogdet(positive).logabsdet, log(values).sum({-1})));
  });
  for (const Shape& shape : {Shape{1, 1}, {37, 3, 3}, {3, 7, 7}, {2, 20, 20}, {70, 70}})
    check(randn(shape, wide()));
}

TEST_P(Factoring, OtherMatricesComeBack) {
  const auto check = jit([](const Tensor& a) {
    const auto [q, r] = linalg::qr(a, {.complete = true});
    const auto [u, values, vh] = linalg::svd(a);
    const std::int64_t rank = values.size(-1);
    EXPECT_TRUE(agree(matmul(q, r), a));
    EXPECT_TRUE(
        agree(matmul(u.narrow(-1, 0, rank) * values.unsqueeze(-2), vh.narrow(-2, 0, rank)), a));
    for (const Tensor& square : {q, u, vh})
      EXPECT_TRUE(agree(matmul(square, turned(square)), eye(square.size(-1), wide())));
  });
  for (const Shape& shape : {Shape{19, 4, 3}, {2, 5, 9}, {70, 40}}) check(randn(shape, wide()));
  check(outer(randn({4}, wide()), randn({3}, wide())).expand({19, 4, 3}));
}

TEST_P(Factoring, HardMatricesAreSolvedOrNamed) {
  const Tensor repeated = ones({3, 2}, wide());
  const linalg::LeastSquares least = linalg::lstsq(repeated, full({3}, 4, wide()));
  EXPECT_VALUES(least.solution, 2, 2);
  EXPECT_VALUES(least.rank, 1);
  EXPECT_VALUES(linalg::det(ones({3, 3}, wide())), 0);
  EXPECT_VALUES(linalg::eigh(eye(2, wide()) * 1e300).eigenvalues / 1e300, 1, 1);
  for (const std::int64_t size : {2, 40}) {
    const Tensor batch = eye(size, wide()).repeat({3, 1, 1});
    batch[2][1].zero_();
    EXPECT_ERROR(linalg::inv(batch).sum().item<double>(), "inv: matrix 2 of the batch is singular");
    batch[2][1][1].fill_(1);
    batch[1].fill_(NAN);
    EXPECT_ERROR(linalg::cholesky(batch).sum().item<double>(),
                 "matrix 1 of the batch is not positive definite");
    EXPECT_ERROR(linalg::svd(batch).S.sum().item<double>(),
                 "matrix 1 of the batch has an infinity or a NaN");
  }
}

INSTANTIATE_TEST_SUITE_P(, Factoring, testing::Values(test::kEagerOnCpu, test::kJitOnCuda),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace weft
