// The loops over pixels that a loader spends its time in. They check nothing. Each gives the same
// bits on every processor.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace weft::data::pixels {

// Rows from the top, with each pixel's one or three channels side by side.
struct Grid {
  std::uint8_t* data = nullptr;
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  std::int64_t row_size() const { return width * channels; }
  std::int64_t size() const { return height * row_size(); }
  std::uint8_t* row(std::int64_t y) const { return data + y * row_size(); }
};

enum class Filter : std::uint8_t { Nearest, Linear, Cubic };

// To the size of `to`. When shrinking, a linear or a cubic filter widens.
void resample(Grid from, Grid to, Filter filter);

// See warp_affine(). Both have one size.
void warp(Grid from, Grid to, const std::array<double, 6>& matrix, Filter filter,
          const std::array<std::uint8_t, 3>& fill);

void mirror(Grid image);

// Each pixel's luma, in all channels of `to`.
void to_grey(Grid from, Grid to);

// A slight blur, which leaves the border as it is.
void smooth(Grid from, Grid to);

// Moves `image` to `base + factor * (image - base)`.
void blend(Grid image, Grid base, float factor);

// Writes `value * scale + shift`, with a scale and a shift for each channel.
void to_reals(Grid from, float* to, std::span<const float> scale, std::span<const float> shift);

}  // namespace weft::data::pixels
