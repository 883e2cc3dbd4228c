// How the problems of matmuls and convolutions become typed ones.
#include "kernels/product_kinds.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "tests/kernels/random_products.h"

namespace weft::kernels {
namespace {

Problem matmul_with(DType a, DType b, DType out) {
  return {.op = "prim.matmul",
          .operands = {{a, {2, 3}, {3, 1}}, {b, {3, 4}, {4, 1}}},
          .results = {{out, {2, 4}, {4, 1}}}};
}

// For each term of each result, where its two factors and that result lie.
std::multiset<std::array<std::int64_t, 3>> terms_of(const Strided& a, const Strided& b,
                                                    const Strided& out, bool swapped) {
  std::multiset<std::array<std::int64_t, 3>> terms;
  const std::size_t last = out.shape.size() - 1;
  for (std::int64_t i = 0; i < out.shape.numel(); ++i) {
    Dims index = out.shape.to_vector();
    std::int64_t rest = i;
    for (std::size_t d = last + 1; d-- > 0; rest /= out.shape[d]) index[d] = rest % out.shape[d];
    Dims in_a = index;
    Dims in_b = index;
    for (std::int64_t k = 0; k < a.shape[last]; ++k) {
      in_a[last] = in_b[last - 1] = k;
      const std::array factors = {offset_of(a, in_a), offset_of(b, in_b)};
      terms.insert({factors[swapped ? 1 : 0], factors[swapped ? 0 : 1], offset_of(out, index)});
    }
  }
  return terms;
}

TEST(MatmulKind, KeepsEveryTermOfRandomViews) {
  const CallKind kind = matmul_kind(nullptr);
  for (std::uint32_t seed = 0; seed < 400; ++seed) {
    test::Dice dice(seed);
    const Problem problem = test::random_strided_matmul(dice, DType::Float32);
    if (problem.results[0].shape.numel() > 200) continue;
    const MatmulProblem matmul = matmul_of(problem).value();
    const auto [a, b, out] = tensors_of(matmul);
    ASSERT_TRUE(terms_of(a, b, out, kind.weights(problem) == 0) ==
                terms_of(problem.operands[0], problem.operands[1], problem.results[0], false))
        << to_string(problem) << " as " << to_string(matmul);
    EXPECT_EQ(to_string(matmul_of(problem_of(matmul)).value()), to_string(matmul));
  }
}

TEST(MatmulKind, CollapsesABatchAndFoldsOneThatSharesItsWeights) {
  Problem problem{.op = "prim.matmul",
                  .operands = {{DType::Float32, {2, 1, 3, 4, 5}, {60, 7, 20, 5, 1}},
                               {DType::Float32, {2, 1, 3, 5, 6}, {90, 0, 30, 1, 5}}},
                  .results = {{DType::Float32, {2, 1, 3, 4, 6}, {72, 1, 24, 6, 1}}}};
  EXPECT_EQ(to_string(*matmul_of(problem)), "matmul float32 batch=6 m=4 n=6 k=5 NT");
  problem.operands[1].strides = {30, 0, 0, 1, 5};
  EXPECT_EQ(to_string(*matmul_of(problem)), "matmul float32 batch=2 m=12 n=6 k=5 NT");
}

TEST(MatmulKind, TakesWideResultsAndNarrowWeightsButNoOtherMix) {
  using enum DType;
  EXPECT_TRUE(matmul_of(matmul_with(Float16, Float16, Float32)).value().wide_result);
  for (const DType weights : {Float16, BFloat16, Int8, UInt8}) {
    EXPECT_EQ(matmul_of(matmul_with(Float32, weights, Float32)).value().narrow_b, weights);
  }
  for (const auto& [a, b, out] : {std::array{Float16, Float32, Float32},
                                  {Float16, BFloat16, Float32},
                                  {Float16, BFloat16, Float16},
                                  {Float16, Int8, Float32},
                                  {Float32, Float32, Float16},
                                  {Float32, Float32, Float64},
                                  {Float32, Int16, Float32},
                                  {Int32, Int32, Int32}}) {
    EXPECT_FALSE(matmul_of(matmul_with(a, b, out))) << a << " " << b << " " << out;
  }
}

TEST(MatmulKind, AddsABiasOnlyToTheRowsOfARowMajorResult) {
  Problem problem = matmul_with(DType::BFloat16, DType::BFloat16, DType::BFloat16);
  problem.tail.bias = true;
  problem.operands.push_back({DType::BFloat16, {4}, {1}});
  EXPECT_TRUE(matmul_of(problem).value().adds_bias);
  problem.results[0].strides = {1, 2};
  EXPECT_FALSE(matmul_of(problem));
}

TEST(ConvolutionKind, GivesBackTheProblemThatItWasMadeFrom) {
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    test::Dice dice(seed);
    const ConvolutionProblem convolution = test::random_convolution(dice);
    EXPECT_EQ(to_string(convolution_of(problem_of(convolution)).value()), to_string(convolution));
  }
}

}  // namespace
}  // namespace weft::kernels
