// How a product finds the rows of its matrices.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "jit/cpu/products/blocks.h"
#include "jit/cpu/products/convolution_axes.h"
#include "kernels/products.h"

namespace weft::cpu {

// Row i starts `offsets[i]` elements after `data`.
struct RowTable {
  const std::byte* data;
  const std::int64_t* offsets;
};

// One group of a convolution's input, seen as a matrix without making it: a row for each pixel of
// the output, which holds the window over that pixel, tap after tap, each with the group's
// channels.
class Patches {
 public:
  explicit Patches(const kernels::ConvolutionProblem& problem);

  std::int64_t channels() const { return channels_; }
  // As those of Matrix.
  void find_rows(std::int64_t origin, Range rows, std::int64_t column, std::int64_t padding,
                 std::int64_t* offsets) const;
  void copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
            std::byte* to, std::int64_t to_stride) const;
  // The reverse of copy(): adds whole dense rows, of float32 or float64, to the input.
  void fold(const void* windows, DType dtype, Range rows, void* input) const;

 private:
  // From the window of one pixel to that of the next, in elements.
  std::int64_t step() const { return axes_.back().stride * pixel_stride_; }
  template <typename Visit>
  void for_each_line(Range rows, std::int64_t tap, const Visit& visit) const;
  template <typename Visit>
  void for_each_run(Range rows, Range columns, const Visit& visit) const;

  std::array<ConvolutionAxis, 3> axes_;
  std::int64_t channels_;
  std::int64_t pixel_stride_;  // The channels of all groups.
};

// A matrix as it lies in memory.
struct Matrix {
  std::int64_t stride = 0;  // From row to row, unless it is `patches`.
  bool transposed = false;  // The product uses its transpose.
  std::optional<Patches> patches;
  // Each block of the patches is copied before its use, so that its rows are consecutive.
  bool unfolded = false;

  // A block of a row is consecutive between multiples of this many columns.
  std::int64_t run_length(std::int64_t columns) const {
    return patches && !unfolded ? patches->channels() : columns;
  }
  // Between the product's rows, and between its columns. Not for patches.
  std::int64_t row_step() const { return transposed ? 1 : stride; }
  std::int64_t column_step() const { return transposed ? stride : 1; }

  // Writes where each row's `column` is, for a matrix that starts at `origin`, or `padding` if that
  // is outside the convolution's input.
  void find_rows(std::int64_t origin, Range rows, std::int64_t column, std::int64_t padding,
                 std::int64_t* offsets) const;
  // Copies a block, with zeros for padding, to rows that are `to_stride` elements apart.
  void copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
            std::byte* to, std::int64_t to_stride) const;

  // Not for patches.
  kernels::Rectangle rectangle(std::int64_t origin, Range rows, Range columns) const {
    return {origin + rows.begin * stride + columns.begin, rows.size(), columns.size(), stride};
  }

  // Calls `visit(first, count)` on the runs of consecutive elements in a block. Not for patches.
  template <typename Visit>
  void for_each_run(std::int64_t origin, Range rows, Range columns, const Visit& visit) const {
    const std::int64_t first = origin + rows.begin * stride + columns.begin;
    if (columns.size() == stride) return visit(first, rows.size() * stride);
    for (std::int64_t row = 0; row < rows.size(); ++row)
      visit(first + row * stride, columns.size());
  }
};

}  // namespace weft::cpu
