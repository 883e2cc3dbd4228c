// weft::distributions. Their draws are in distributions_test.cpp.
#include <weft/weft.h>

#include <numbers>

#include "tests/frontend/ops/samples.h"

namespace weft::test {
namespace {

template <typename D>
Tensors measures(const D& p, const D& q, const Tensor& value) {
  return {p.log_prob(value), p.entropy(), kl_divergence(p, q)};
}

Tensor spread(const Tensor& x) { return matmul(x, x.transpose(-1, -2)) + eye(x.size(-1), like(x)); }

// `make` has the two distributions and the value.
Row of_distributions(const char* name, Row::Call call, const std::string& make,
                     std::vector<Data> inputs,
                     std::source_location at = std::source_location::current()) {
  return Row(name, std::move(call), "measures(" + make + ")", std::move(inputs), at)
      .without("bool integers nan inf empty long offset outlier",
               "such parameters are out of range");
}

}  // namespace

SAMPLES(probability) {
  using namespace distributions;
  const Data real = reals();
  const Data chance = reals({2, 3}, 0.1, 0.9);
  const Data matrices = reals({2, 3, 3}, -1, 1);
  const Data coin = flags({4, 1, 3});
  const Data label = indices({4, 1}, 3);
  return {
      of_distributions("Normal", CALL(measures(Normal(x[0], x[1]), Normal(x[2], 2), x[2])),
                       "D.Normal(*x[:2]), D.Normal(x[2], 2), x[2]",
                       {real, positive({3}), reals({2, 1, 3})}),
      of_distributions(
          "MultivariateNormal",
          CALL(measures(MultivariateNormal(x[0], {spread(x[1])}),
                        MultivariateNormal(x[2], {.precision_matrix = spread(x[1][0])}), x[2])),
          "D.MultivariateNormal(x[0], spread(x[1])), D.MultivariateNormal(x[2], None, "
          "spread(x[1][0])), x[2]",
          {real, matrices, reals({4, 1, 3})}),
      of_distributions(
          "Uniform",
          CALL(measures(Uniform(-x[0], x[0]), Uniform(x[0] - 7, x[0] + 1), x[1]),
               kl_divergence(Uniform(-x[0], x[0]), Normal(x[1], x[0]))),
          "D.Uniform(-x[0], x[0]), D.Uniform(x[0] - 7, x[0] + 1), x[1], D.Normal(x[1], x[0])",
          {positive(), reals({3}, -0.5, 0.5)}),
      of_distributions(
          "Bernoulli",
          CALL(measures(Bernoulli({.probs = x[0]}), Bernoulli({.logits = x[1]}), x[2])),
          "D.Bernoulli(x[0]), D.Bernoulli(None, x[1]), x[2].to(x[0])", {chance, real, coin}),
      of_distributions(
          "Categorical",
          CALL(measures(Categorical({.logits = x[0]}), Categorical({.probs = x[1]}), x[2])),
          "D.Categorical(None, x[0]), D.Categorical(x[1]), x[2]", {real, chance, label}),
      Row("Categorical", CALL(Categorical({.logits = masked_fill(x[0], x[1], -kInf)}).entropy()),
          "D.Categorical(None, x[0].masked_fill(x[1], -inf)).entropy()",
          {line({1, 3, 1}), line({0, 1, 0}, DType::Bool)})
          .differs("gradient", "PyTorch's is NaN where a class is masked")
          .gives({{}, {std::numbers::ln2}})
          .without("bool integers nan inf empty scalar long offset outlier",
                   "such parameters are out of range"),
      Row("Normal", CALL(Normal(x[0], x[0]).entropy()), "D.Normal(x[0], x[0]).entropy()",
          {line({1, -2})})
          .refused("Normal: scale must be positive, but has -2"),
      Row("Categorical", CALL(Categorical({.probs = x[0]}).log_prob(x[1])),
          "D.Categorical(x[0]).log_prob(x[1])", {chance, line({1, 3}, DType::Int64)})
          .refused("the number of a class, but is 3"),
  };
}

}  // namespace weft::test
