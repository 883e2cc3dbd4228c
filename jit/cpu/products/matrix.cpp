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

template <typename Real>
void add_short(const Real* from, std::int64_t count, Real* to) {
  using Vector [[gnu::vector_size(16)]] = Real;
  constexpr std::int64_t kLanes = sizeof(Vector) / sizeof(Real);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Vector sum;
    Vector term;
    std::memcpy(&sum, to + i, sizeof(Vector));
    std::memcpy(&term, from + i, sizeof(Vector));
    sum += term;
    std::memcpy(to + i, &sum, sizeof(Vector));
  }
  for (; i < count; ++i) to[i] += from[i];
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

// Calls `visit(row, columns, inside, first)` for each run of `columns` that is consecutive in the
// input. The part `inside` of it is not padding, and starts at the input's element `first`.
template <typename Visit>
void Patches::for_each_run(Range rows, Range columns, const Visit& visit) const {
  // The taps of one line of the window are consecutive too, unless something lies between them.
  const Axis& width = axes_.back();
  const bool joined = width.dilation == 1 && channels_ == pixel_stride_;
  const std::int64_t taps = joined ? width.window : 1;
  for_each_piece(columns, taps * channels_, columns.size(), [&](std::int64_t run, Range part) {
    const std::int64_t column = run * taps * channels_ - columns.begin;
    std::int64_t row = 0;
    for_each_pixel(rows, run * taps, [&](std::int64_t line, std::int64_t length, std::int64_t at) {
      const std::int64_t begin = std::max(part.begin, -at);
      visit(row++, Range{column + part.begin, column + part.end},
            Range{column + begin, column + std::min(part.end, length - at)}, line + at + begin);
    });
  });
}

void Patches::copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
                   std::byte* to, std::int64_t to_stride) const {
  for_each_run(rows, columns, [=](std::int64_t row, Range run, Range inside, std::int64_t first) {
    const auto at = [&](Range part) { return to + (row * to_stride + part.begin) * element_bytes; };
    if (inside.size() < run.size()) std::memset(at(run), 0, run.size() * element_bytes);
    if (!inside.empty())
      copy_short(from + first * element_bytes, inside.size() * element_bytes, at(inside));
  });
}

void Patches::fold(const void* windows, DType dtype, Range rows, void* input) const {
  const std::int64_t columns = axes_[0].window * axes_[1].window * axes_[2].window * channels_;
  const auto fold_as = [&]<typename Real>(Real* to) {
    for_each_run(rows, {0, columns},
                 [=](std::int64_t row, Range /*run*/, Range inside, std::int64_t first) {
                   if (inside.empty()) return;
                   add_short(static_cast<const Real*>(windows) + row * columns + inside.begin,
                             inside.size(), to + first);
                 });
  };
  dtype == DType::Float64 ? fold_as(static_cast<double*>(input))
                          : fold_as(static_cast<float*>(input));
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
