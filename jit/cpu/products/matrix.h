// How a product finds the rows of its matrices.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "jit/cpu/products/blocks.h"
#include "kernels/library_call.h"

namespace weft::cpu {

// A convolution's input seen as a matrix, without making it: a row for each pixel of the output,
// which holds the window over that pixel, tap after tap, each with all its channels.
class Patches {
 public:
  // Column 0 is the first channel of `first_tap`.
  Patches(const kernels::ConvolutionProblem& problem, std::int64_t first_tap);

  std::int64_t channels() const { return channels_; }
  // As Matrix::find_rows.
  void find_rows(Range rows, std::int64_t column, std::int64_t padding,
                 std::int64_t* offsets) const;

 private:
  struct Axis {
    std::int64_t input = 1;
    std::int64_t output = 1;
    std::int64_t window = 1;
    std::int64_t stride = 1;
    std::int64_t padding = 0;
    std::int64_t dilation = 1;
  };

  std::array<Axis, 3> axes_;
  std::int64_t channels_;
  std::int64_t first_tap_;
};

// A matrix as it lies in memory.
struct Matrix {
  std::int64_t stride = 0;  // From row to row, unless it is `patches`.
  bool transposed = false;  // The product uses its transpose.
  std::optional<Patches> patches;

  // A row is consecutive in memory between multiples of this many columns.
  std::int64_t run_length(std::int64_t columns) const {
    return patches ? patches->channels() : columns;
  }

  // Writes where each row's `column` is, or `padding` if that is outside the convolution's input.
  void find_rows(Range rows, std::int64_t column, std::int64_t padding,
                 std::int64_t* offsets) const;
};

}  // namespace weft::cpu
