// That seeded draws follow their distributions. The table of samples holds the back ends to one
// stream.
#include <cmath>
#include <cstdint>
#include <map>
#include <vector>

#include "tests/frontend/ops/support.h"

namespace weft::test {
namespace {

constexpr std::int64_t kDraws = 20'000;

class Distributions : public ::testing::Test {
 protected:
  Distributions() { manual_seed(7); }
};

// Each of `outcomes` turns up within four standard errors of its probability, and no other does.
void expect_frequencies(const Tensor& outcomes, const std::map<std::int64_t, double>& chances) {
  std::map<std::int64_t, double> counts;
  for (const std::int64_t outcome : outcomes.to_vector<std::int64_t>()) ++counts[outcome];
  const auto total = static_cast<double>(outcomes.numel());
  EXPECT_EQ(counts.size(), chances.size());
  for (const auto [outcome, p] : chances) {
    EXPECT_NEAR(counts[outcome], total * p, 4 * std::sqrt(total * p * (1 - p))) << outcome;
  }
}

TEST_F(Distributions, Bernoulli) {
  expect_frequencies(bernoulli(full({kDraws}, 0.3)), {{0, 0.7}, {1, 0.3}});
  expect_frequencies(bernoulli(zeros({kDraws}, {.dtype = DType::BFloat16}), 0.999),
                     {{0, 0.001}, {1, 0.999}});
}

TEST_F(Distributions, Normal) {
  const Tensor x = normal(full({kDraws}, 3.0), tensor(2.0));
  expect_frequencies((x > 3).to(DType::Int64) + (x > 5), {{0, 0.5}, {1, 0.341345}, {2, 0.158655}});
}

TEST_F(Distributions, Exponential) {
  const Tensor x = exponential({kDraws}, 2);
  EXPECT_GT(min(x).item<double>(), 0);
  const double tail = std::exp(-2.0);
  expect_frequencies(floor(x).clamp(0, 2),
                     {{0, 1 - tail}, {1, tail - tail * tail}, {2, tail * tail}});
}

TEST_F(Distributions, Multinomial) {
  const Tensor weights = tensor({0., 1., 0., 3., 4., 0.});
  const Tensor rows = weights.expand({kDraws, 6});
  const std::map<std::int64_t, double> single = {{1, 0.125}, {3, 0.375}, {4, 0.5}};
  expect_frequencies(multinomial(rows, 1), single);
  expect_frequencies(multinomial(weights, kDraws, {.replacement = true}), single);

  std::map<std::int64_t, double> pairs;
  for (const auto [first, p] : single) {
    for (const auto [second, q] : single) {
      if (first != second) pairs[10 * first + second] = p * q / (1 - p);
    }
  }
  expect_frequencies(sum(multinomial(rows, 2) * tensor({10, 1}), {1}), pairs);
}

TEST_F(Distributions, EveryPermutationIsAsLikely) {
  const auto shuffled = vmap([](const Tensor& digits) { return sum(randperm(3) * digits); },
                             {.randomness = Randomness::Different});
  std::map<std::int64_t, double> chances;
  for (const int order : {12, 21, 102, 120, 201, 210}) chances[order] = 1.0 / 6;
  expect_frequencies(shuffled(tensor({100, 10, 1}).expand({kDraws, 3})), chances);
}

TEST_F(Distributions, ADrawTakesItsCountersAndARefusedOneTakesNone) {
  const Tensor weights = ones({2, 5});
  EXPECT_THROW(multinomial(weights, 6), Error);
  EXPECT_THROW(bernoulli(arange(2)), Error);
  EXPECT_THROW(exponential({2}, 1, {.dtype = DType::Int32}), Error);
  EXPECT_EQ(get_rng_state().offset, 0);
  multinomial(weights, 3);
  EXPECT_EQ(get_rng_state().offset, 10);
  multinomial(weights, 7, {.replacement = true});
  EXPECT_EQ(get_rng_state().offset, 24);
}

TEST(DistributionClasses, OnlyAChanceThatIsTrulyZeroMakesTheDivergenceInfinite) {
  using namespace distributions;
  const Bernoulli coin({tensor(0.5)});
  EXPECT_NEAR(kl_divergence(coin, Bernoulli({.logits = tensor(30.)})).item<double>(), 14.30685,
              1e-4);
  EXPECT_TRUE(isinf(kl_divergence(coin, Bernoulli({tensor(1.)}))).item<bool>());
  const Categorical even({ones({2})});
  EXPECT_NEAR(kl_divergence(even, Categorical({.logits = tensor({0., -200.})})).item<double>(),
              99.30685, 1e-4);
  EXPECT_TRUE(isinf(kl_divergence(even, Categorical({tensor({1., 0.})}))).item<bool>());
}

TEST(DistributionClasses, DrawWithTheirMoments) {
  using namespace distributions;
  manual_seed(0);
  const auto near = [](const Tensor& actual, const Tensor& expected) {
    return allclose(actual, expected, {.rtol = 0.03, .atol = 0.03});
  };
  const Tensor loc = tensor({1., -2.}).requires_grad_();
  const Tensor normals = Normal(loc, 3).rsample({kDraws});
  EXPECT_TRUE(near(normals.mean({0}), loc) && near(normals.var({0}), full({2}, 9.0)));
  normals.mean({0}).sum().backward();
  EXPECT_TRUE(near(loc.grad(), ones({2})));
  const Tensor covariance = tensor({{2., 1.}, {1., 3.}});
  const Tensor centred = MultivariateNormal(loc, {covariance}).sample({kDraws}) - loc.detach();
  EXPECT_FALSE(centred.requires_grad());
  EXPECT_TRUE(near(matmul(centred.t(), centred) / kDraws, covariance));
  EXPECT_TRUE(near(Uniform(2, 8).sample({kDraws}).var(), tensor(3.)));
  const Tensor chances = tensor({{0.25, 0., 0.75}, {0.5, 0.4, 0.1}});
  EXPECT_TRUE(near(Bernoulli({chances}).sample({kDraws}).mean({0}), chances));
  EXPECT_TRUE(
      near(one_hot(Categorical({chances}).sample({200, 200}), 3).to(DType::Float32).mean({0, 1}),
           chances));
}

}  // namespace
}  // namespace weft::test
