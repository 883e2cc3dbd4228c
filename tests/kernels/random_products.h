// Seeded matmuls and convolutions, as the compiler might ask for them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/product_kinds.h"
#include "tests/support/dice.h"

namespace weft::test {

// Matrices in either order, with or without gaps. If they are `read`, a batch may repeat them.
inline kernels::Strided random_matrices(Dice& dice, DType dtype, const Shape& batch,
                                        std::int64_t rows, std::int64_t columns, bool read) {
  const auto gap = [&] { return dice.one_of<std::int64_t>({0, 0, 0, 3}); };
  const bool transposed = dice.chance(0.4);
  const std::int64_t leading = (transposed ? rows : columns) + gap();
  kernels::Strided tensor{dtype, batch, batch.to_vector()};
  std::int64_t extent = leading * (transposed ? columns : rows);
  for (std::size_t d = batch.size(); d-- > 0;) {
    tensor.strides[d] = read && dice.chance(0.25) ? 0 : extent + gap();
    extent = std::max(extent, tensor.strides[d] * batch[d]);
  }
  for (const std::int64_t size : {rows, columns}) tensor.shape.push_back(size);
  tensor.strides.push_back(transposed ? 1 : leading);
  tensor.strides.push_back(transposed ? leading : 1);
  return tensor;
}

inline kernels::Problem random_strided_matmul(Dice& dice, DType dtype) {
  Shape batch;
  for (std::int64_t rank = dice.between(0, 2); rank > 0; --rank)
    batch.push_back(dice.between(1, 3));
  const auto size = [&] { return dice.between(1, dice.one_of({2, 9, 40})); };
  const std::int64_t m = size();
  const std::int64_t n = size();
  const std::int64_t k = size();
  return {.op = "prim.matmul",
          .operands = {random_matrices(dice, dtype, batch, m, k, true),
                       random_matrices(dice, dtype, batch, k, n, true)},
          .results = {random_matrices(dice, dtype, batch, m, n, false)}};
}

inline kernels::ConvolutionProblem random_convolution(Dice& dice) {
  const std::int64_t rank = dice.one_of({1, 2, 2, 2, 3});
  const std::int64_t groups = dice.one_of({1, 1, 1, 1, 2, 16});
  const std::int64_t depth = groups == 16 ? 1 : dice.one_of({1, 3, 4, 8, 16, 17, 32});
  const std::int64_t filters =
      groups * (groups == 16 ? dice.between(1, 2) : dice.one_of({1, 3, 16, 17}));
  const std::int64_t batch = dice.between(1, 3);
  const bool pointwise = dice.chance(0.2);
  kernels::ConvolutionProblem problem{
      dice.pick(kernels::kConvolutionKinds),
      dice.one_of({DType::Float32, DType::BFloat16, DType::Float16}),
      {batch, groups * depth},
      {filters, depth},
      {batch, filters}};
  problem.groups = groups;
  while (std::ssize(problem.stride) < rank) {
    const bool wide = std::ssize(problem.stride) == rank - 1 && rank < 3 && dice.chance(0.3);
    const std::int64_t size = dice.between(1, wide ? 40 : 6);
    const std::int64_t window = pointwise ? 1 : dice.between(1, rank == 3 ? 3 : 5);
    const std::int64_t padding =
        pointwise ? 0 : dice.one_of<std::int64_t>({0, 1, 3, window / 2, window / 2});
    const std::int64_t dilation = dice.one_of({1, 1, 1, 1, 2, 3});
    const std::int64_t room = size + 2 * padding - (window - 1) * dilation - 1;
    if (room < 0) continue;
    problem.x.push_back(size);
    problem.w.push_back(window);
    problem.stride.push_back(dice.one_of({1, 1, 2, 2, 3}));
    problem.padding.push_back(padding);
    problem.dilation.push_back(dilation);
    problem.y.push_back(room / problem.stride.back() + 1);
  }
  return problem;
}

}  // namespace weft::test
