#include "jit/cpu/products/matrix.h"

#include <cstring>

namespace weft::cpu {
namespace {

// For a few dozen bytes, a call of memcpy takes longer than the copy. So rows go in pieces of a
// fixed size, the last of which may overlap the one before.
template <std::int64_t PieceBytes = 16>
void copy_short_rows(const std::byte* from, std::int64_t from_step, std::int64_t rows,
                     std::int64_t bytes, std::byte* to, std::int64_t to_step) {
  if constexpr (PieceBytes > 1) {
    if (bytes < PieceBytes)
      return copy_short_rows<PieceBytes / 2>(from, from_step, rows, bytes, to, to_step);
  }
  const std::int64_t last = bytes - PieceBytes;
  for (; rows > 0; --rows, from += from_step, to += to_step) {
    for (std::int64_t i = 0; i < last; i += PieceBytes) std::memcpy(to + i, from + i, PieceBytes);
    std::memcpy(to + last, from + last, PieceBytes);
  }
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
    : axes_(spatial_axes(problem)), channels_(problem.w[1]), pixel_stride_(problem.x[1]) {}

// Calls `visit(line, length, at, count)` for each `count` rows that lie along one line of the
// input, which starts at `line`. The tap of the first is `at` elements into that, and those of the
// others follow at step(). A tap is padding unless it is within `length`.
template <typename Visit>
void Patches::for_each_line(Range rows, std::int64_t tap, const Visit& visit) const {
  const auto [depth, height, width] = axes_;
  const std::int64_t line_length = width.input * pixel_stride_;
  const auto source = [](const ConvolutionAxis& axis, std::int64_t pixel, std::int64_t offset) {
    return pixel % axis.output * axis.stride - axis.padding + offset % axis.window * axis.dilation;
  };
  for_each_piece(rows, width.output, width.output, [&](std::int64_t line, Range pixels) {
    const std::int64_t plane = line / height.output;
    const std::int64_t z = source(depth, plane, tap / width.window / height.window);
    const std::int64_t y = source(height, line, tap / width.window);
    const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
    visit(((plane / depth.output * depth.input + z) * height.input + y) * line_length,
          inside ? line_length : 0, source(width, pixels.begin, tap) * pixel_stride_,
          pixels.size());
  });
}

void Patches::find_rows(std::int64_t origin, Range rows, std::int64_t column, std::int64_t padding,
                        std::int64_t* offsets) const {
  const std::int64_t first = origin + column % channels_;
  for_each_line(rows, column / channels_,
                [&](std::int64_t line, std::int64_t length, std::int64_t at, std::int64_t count) {
                  for (const std::int64_t distance = step(); count > 0; --count, at += distance)
                    *offsets++ = at >= 0 && at < length ? first + line + at : padding;
                });
}

// Calls `visit(rows, columns, inside, first)` for each run of `columns` that is consecutive in the
// input, and some rows that have it alike. The part `inside` of it is not padding. In the first of
// those rows it starts at the input's element `first`, and in the others at each step() further.
template <typename Visit>
void Patches::for_each_run(Range rows, Range columns, const Visit& visit) const {
  // The taps of one line of the window are consecutive too, unless something lies between them.
  const ConvolutionAxis& width = axes_.back();
  const bool joined = width.dilation == 1 && channels_ == pixel_stride_;
  const std::int64_t taps = joined ? width.window : 1;
  for_each_piece(columns, taps * channels_, columns.size(), [&](std::int64_t run, Range part) {
    const std::int64_t column = run * taps * channels_ - columns.begin;
    std::int64_t row = 0;
    for_each_line(
        rows, run * taps,
        [&](std::int64_t line, std::int64_t length, std::int64_t at, std::int64_t count) {
          while (count > 0) {
            const Range inside{std::max(part.begin, -at), std::min(part.end, length - at)};
            const std::int64_t alike =
                inside == part ? std::min(count, (length - at - part.end) / step() + 1) : 1;
            visit(Range{row, row + alike}, Range{column + part.begin, column + part.end},
                  Range{column + inside.begin, column + inside.end}, line + at + inside.begin);
            row += alike;
            at += alike * step();
            count -= alike;
          }
        });
  });
}

void Patches::copy(const std::byte* from, std::int64_t element_bytes, Range rows, Range columns,
                   std::byte* to, std::int64_t to_stride) const {
  for_each_run(rows, columns, [&](Range alike, Range run, Range inside, std::int64_t first) {
    const auto at = [&](Range part) {
      return to + (alike.begin * to_stride + part.begin) * element_bytes;
    };
    if (inside.size() < run.size()) std::memset(at(run), 0, run.size() * element_bytes);
    if (inside.empty()) return;
    copy_short_rows(from + first * element_bytes, step() * element_bytes, alike.size(),
                    inside.size() * element_bytes, at(inside), to_stride * element_bytes);
  });
}

void Patches::fold(const void* windows, DType dtype, Range rows, void* input) const {
  const std::int64_t columns = axes_[0].window * axes_[1].window * axes_[2].window * channels_;
  const auto fold_as = [&]<typename Real>(Real* to) {
    for_each_run(rows, {0, columns},
                 [&](Range alike, Range /*run*/, Range inside, std::int64_t first) {
                   for (std::int64_t row = alike.begin; !inside.empty() && row < alike.end;
                        ++row, first += step())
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
