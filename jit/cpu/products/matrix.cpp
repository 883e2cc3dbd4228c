#include "jit/cpu/products/matrix.h"

namespace weft::cpu {

Patches::Patches(const kernels::ConvolutionProblem& problem, std::int64_t first_tap)
    : channels_(problem.x[1]), first_tap_(first_tap) {
  const std::size_t spatial = problem.stride.size();
  for (std::size_t d = 0; d < spatial; ++d) {
    axes_[axes_.size() - spatial + d] = {problem.x[d + 2],   problem.y[d + 2],
                                         problem.w[d + 2],   problem.stride[d],
                                         problem.padding[d], problem.dilation[d]};
  }
}

void Patches::find_rows(Range rows, std::int64_t column, std::int64_t padding,
                        std::int64_t* offsets) const {
  const auto& [depth, height, width] = axes_;
  const std::int64_t tap = first_tap_ + column / channels_;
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
        ((plane / depth.output * depth.input + z) * height.input + y) * width.input * channels_ +
        column % channels_;
    const std::int64_t end = std::min(rows.end, (line + 1) * width.output);
    for (std::int64_t x = source(width, row, tap); row < end; ++row, x += width.stride) {
      *offsets++ = inside && x >= 0 && x < width.input ? start + x * channels_ : padding;
    }
  }
}

void Matrix::find_rows(Range rows, std::int64_t column, std::int64_t padding,
                       std::int64_t* offsets) const {
  if (patches) return patches->find_rows(rows, column, padding, offsets);
  const std::int64_t step = stride;
  for (std::int64_t row = rows.begin; row < rows.end; ++row) *offsets++ = row * step + column;
}

}  // namespace weft::cpu
