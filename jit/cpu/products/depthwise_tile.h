// The innermost step of a depthwise convolution: a few neighbouring pixels of one line, with a
// channel in each lane.
#pragma once

#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/blocks.h"
#include "kernels/products.h"

namespace weft::cpu {

// The tile's own pixels are those of y or dy, or for the data gradient those of dx. Its source is
// the other image. A kernel takes this as its arguments, so each field is one word.
struct DepthwiseOperands {
  const void* source;
  // The tile's first pixel. The weight gradient reads it, and the others write it.
  const void* pixels;
  // As [tap][channel]. The weight gradient adds to it, in the type of its sums.
  const void* weights;
  // For each line of the window that is not padding: where the first pixel of the source that the
  // tile could read is, and where the line's weights are.
  const std::int64_t* source_lines;
  const std::int64_t* weight_lines;
  std::int64_t lines;
  std::int64_t channels;
  // Which pixels of the tile there are, and which of a line of the source. No other is touched.
  // Only a data gradient's tile may lack its first pixels, fewer than the stride. No window is all
  // padding.
  Range own;
  Range read;
};

// The code depends on the window along a line, and on no size.
class DepthwiseTile {
 public:
  // A wider window, or a longer stride, would take long to compile.
  static constexpr std::int64_t kWidestWindow = 64;
  static constexpr std::int64_t kLongestStride = 8;

  DepthwiseTile(const kernels::ConvolutionProblem& problem, KernelCache& cache);

  // In pixels. For the data gradient it is a multiple of the stride.
  std::int64_t width() const { return width_; }
  void run(const DepthwiseOperands& operands) const {
    function_(reinterpret_cast<const std::uint64_t*>(&operands), 0, 1);
  }

 private:
  std::int64_t width_;
  KernelFunction function_;
};

}  // namespace weft::cpu
