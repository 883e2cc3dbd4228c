#include "jit/cpu/products/matrix.h"

#include <cstring>

namespace weft::cpu {
namespace {

// For a few dozen bytes, a call of memcpy takes longer than the copy.
void copy_short(const std::byte* from, std::int64_t bytes, std::byte* to) {
  constexpr std::int64_t kPiece = 16;
  if (bytes < kPiece) return void(std::memcpy(to, from, bytes));
  for (std::int64_t i = 0; i < bytes - kPiece; i += kPiece) std::memcpy(to + i, from + i, kPiece);
  std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
}

}  // namespace

Patches::Patches(const kernels::ConvolutionProblem& problem)
    : channels_(problem.w[1]), pixel_stride_(problem.x[1]) {
  const std::size_t spatial = problem.stride.size();
  for (std::size_t d = 0; d < spatial; ++d) {
    axes_[axes_.size() - spatial + d] = {problem.x[d + 2],   problem.y[d + 2],
                                         problem.w[d + 2],   problem.stride[d],
                                         problem.padding[d], problem.dilation[d]};
  }
}

// Calls `visit(line, length, at)` for each row. The tap is `at` elements into the line of the input
// that starts at `line`, and is padding unless that is within `length`.
template <typename Visit>
void Patches::for_each_pixel(Range rows, std::int64_t tap, const Visit& visit) const {
  const auto [depth, height, width] = axes_;
  const std::int64_t step = width.stride * pixel_stride_;
  const std::int64_t line_length = width.input * pixel_stride_;
  const auto source = [](const Axis& axis, std::int64_t pixel, std::int64_t offset) {
    return pixel % axis.output * axis.stride - axis.padding + offset % axis.window * axis.dilation;
  };
  for (std::int64_t row = rows.begin; row < rows.end;) {
    const std::int64_t line = row / width.output;
    const std::int64_t plane = line / height.output;
    const std::int64_t z = source(depth, plane, tap / width.window / height.window);
    const std::int64_t y = source(height, line, tap / width.window);
    const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
    const std::int64_t start =
        ((plane / depth.output * depth.input + z) * height.input + y) * line_length;
    const std::int64_t end = std::min(rows.end, (line + 1) * width.output);
    for (std::int64_t at = source(width, row, tap) * pixel_stride_; row < end; ++row, at += step)
      visit(start, inside ? line_length : 0, at);
  }
}

void Patches::find_rows(std::int64_t origin, Range rows, std::int64_t column, std::int64_t padding,
                        std::int64_t* offsets) const {
  const std::int64_t first = origin + column % channels_;
  for_each_pixel(rows, column / channels_,
                 [&](std::int64_t line, std::int64_t length, std::int64_t at) {
                   *offsets++ = at >= 0 && at < length ? first + line + at : padding;
                 });
}

void Patches::copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
                   std::byte* to, std::int64_t to_stride) const {
  // The taps of one line of the window are consecutive too, unless something lies between them.
  const Axis& width = axes_.back();
  const bool joined = width.dilation == 1 && channels_ == pixel_stride_;
  const std::int64_t taps = joined ? width.window : 1;
  for_each_piece(columns, taps * channels_, columns.size(), [&](std::int64_t run, Range part) {
    const std::int64_t bytes = part.size() * element_bytes;
    std::byte* row = to;
    for_each_pixel(rows, run * taps, [&](std::int64_t line, std::int64_t length, std::int64_t at) {
      const Range inside{std::max<std::int64_t>(at + part.begin, 0),
                         std::min(at + part.end, length)};
      if (inside.size() < part.size()) std::memset(row, 0, bytes);
      if (!inside.empty()) {
        copy_short(from + (line + inside.begin) * element_bytes, inside.size() * element_bytes,
                   row + (inside.begin - at - part.begin) * element_bytes);
      }
      row += to_stride * element_bytes;
    });
    to += bytes;
  });
}

void Matrix::find_rows(std::int64_t origin, Range rows, std::int64_t column, std::int64_t padding,
                       std::int64_t* offsets) const {
  if (patches) return patches->find_rows(origin, rows, column, padding, offsets);
  const std::int64_t step = stride;
  for (std::int64_t row = rows.begin; row < rows.end; ++row)
    *offsets++ = origin + row * step + column;
}

void Matrix::copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
                  std::byte* to, std::int64_t to_stride) const {
  if (patches) return patches->copy(from, element_bytes, rows, columns, to, to_stride);
  for (std::int64_t row = rows.begin; row < rows.end; ++row, to += to_stride * element_bytes) {
    std::memcpy(to, from + (row * stride + columns.begin) * element_bytes,
                columns.size() * element_bytes);
  }
}

}  // namespace weft::cpu
