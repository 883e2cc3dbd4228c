// einsum on random equations, against its definition as one sum.
#include <weft/products.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/frontend/ops/support.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

// For the labels 'a' to 'e'.
using PerLabel = std::array<std::int64_t, 5>;

struct Factor {
  std::string labels;
  Shape shape;
  std::vector<double> values;

  // A size of 1 broadcasts.
  std::int64_t place(const PerLabel& point) const {
    std::int64_t at = 0;
    for (std::size_t dim = 0; dim < labels.size(); ++dim)
      at = at * shape[dim] + point[labels[dim] - 'a'] % shape[dim];
    return at;
  }
};

// Raises `spans` to the sizes that it uses.
Factor random_factor(const PerLabel& sizes, PerLabel& spans, Dice& dice) {
  const std::int64_t broadcast = dice.between(0, 9);
  Factor factor;
  for (std::int64_t rank = dice.between(0, 4); rank > 0; --rank) {
    const std::int64_t label = dice.between(0, 4);
    factor.labels += static_cast<char>('a' + label);
    factor.shape.push_back(label == broadcast ? 1 : sizes[label]);
    spans[label] = std::max(spans[label], factor.shape.back());
  }
  factor.values.resize(factor.shape.numel());
  for (double& value : factor.values) value = static_cast<double>(dice.between(-3, 3));
  return factor;
}

void add_products(const std::vector<Factor>& factors, const PerLabel& spans, Factor& result,
                  PerLabel point = {}, std::size_t label = 0) {
  if (label == spans.size()) {
    double product = 1;
    for (const Factor& factor : factors) product *= factor.values[factor.place(point)];
    result.values[result.place(point)] += product;
    return;
  }
  for (point[label] = 0; point[label] < std::max<std::int64_t>(spans[label], 1); ++point[label]) {
    add_products(factors, spans, result, point, label + 1);
  }
}

TEST(Einsum, IsTheSumOfProducts) {
  const Interpreting interpreting;
  for (std::uint32_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    PerLabel sizes{};
    for (std::int64_t& size : sizes) size = dice.between(1, 3);
    PerLabel spans{};
    std::vector<Factor> factors(dice.between(1, 4));
    std::vector<Tensor> operands;
    std::string equation;
    for (Factor& factor : factors) {
      factor = random_factor(sizes, spans, dice);
      equation += (operands.empty() ? "" : ",") + factor.labels;
      operands.push_back(tensor(factor.values).reshape(factor.shape));
    }
    Factor expected;
    for (char label = 'a'; label <= 'e'; ++label) {
      if (spans[label - 'a'] == 0 || dice.chance(0.5)) continue;
      expected.labels.insert(dice.between(0, std::ssize(expected.labels)), 1, label);
    }
    for (const char label : expected.labels) expected.shape.push_back(spans[label - 'a']);
    expected.values.resize(expected.shape.numel());
    add_products(factors, spans, expected);

    equation += "->" + expected.labels;
    const Tensor result = einsum(equation, operands);
    ASSERT_EQ(result.shape(), expected.shape) << equation;
    ASSERT_TRUE(has_values(result, expected.values, 0)) << equation;
  }
}

TEST(Einsum, MakesNoLargeProductThatAnotherOrderAvoids) {
  const auto chain = jit([](const Tensor& a, const Tensor& b, const Tensor& v) {
    return einsum("ij,jk,k", {a, b, v});
  });
  chain(ones({512, 2}), ones({2, 512}), ones({512}));
  EXPECT_LT(chain.stats().peak_bytes, 512 * 512);
}

TEST(Products, FollowAutocast) {
  const Tensor matrix = ones({2, 2});
  const Tensor half = ones({2}, {.dtype = DType::BFloat16});
  const AutocastGuard autocast(DType::BFloat16);
  EXPECT_EQ(einsum("ij,j", {matrix, half}).dtype(), DType::BFloat16);
  EXPECT_EQ(addmm(half, matrix, matrix).dtype(), DType::BFloat16);
  EXPECT_EQ(dot(half, half).dtype(), DType::BFloat16);
  EXPECT_EQ(dot(half, matrix[0]).dtype(), DType::Float32);
}

}  // namespace
}  // namespace weft::test
