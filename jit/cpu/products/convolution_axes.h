// A convolution's geometry, one spatial dimension at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/products.h"

namespace weft::cpu {

struct ConvolutionAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t window = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
};

// Depth, height and width. Those that the problem lacks have one pixel. The input is x and the
// output is y, for the gradients too.
inline std::array<ConvolutionAxis, 3> spatial_axes(const kernels::ConvolutionProblem& problem) {
  std::array<ConvolutionAxis, 3> axes;
  const std::size_t spatial = problem.stride.size();
  for (std::size_t d = 0; d < spatial; ++d) {
    axes[axes.size() - spatial + d] = {problem.x[d + 2],  problem.y[d + 2],   problem.w[d + 2],
                                       problem.stride[d], problem.padding[d], problem.dilation[d]};
  }
  return axes;
}

}  // namespace weft::cpu
