// What every back end needs to know of a convolution or a matmul.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/products.h"

namespace weft::kernels {

// The elements of ProductOperands' a, b and out.
using OperandSizes = std::array<std::int64_t, 3>;

inline OperandSizes operand_sizes(const ConvolutionProblem& problem) {
  const auto [a, b, out] = shapes_of(problem.kind);
  return {(problem.*a).numel(), (problem.*b).numel(), (problem.*out).numel()};
}

inline OperandSizes operand_sizes(const MatmulProblem& problem) {
  return {problem.batch * problem.m * problem.k, problem.batch * problem.k * problem.n,
          problem.batch * problem.m * problem.n};
}

// Whether each pixel of y is made from the same pixel of x, and no other.
inline bool is_pointwise(const ConvolutionProblem& problem) {
  const auto all = [](const Dims& dims, std::int64_t value) {
    return std::ranges::count(dims, value) == std::ssize(dims);
  };
  return problem.w.numel() == problem.w[0] * problem.w[1] && all(problem.stride, 1) &&
         all(problem.padding, 0);
}

}  // namespace weft::kernels
