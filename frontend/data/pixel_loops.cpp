#include "frontend/data/pixel_loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/base/vectorised.h"

namespace weft::data::pixels {
namespace {

// A pixel's channels, and whatever follows them in the other lanes. So rows of reals have kLanes
// to spare at their end, and are written from left to right.
using Lanes = float __attribute__((vector_size(16)));
constexpr std::int64_t kLanes = 4;

Lanes load(const float* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

void store(float* to, Lanes lanes) { std::memcpy(to, &lanes, sizeof lanes); }

// Towards 0. The value is within the range of an int.
std::uint8_t to_byte(float value) {
  return static_cast<std::uint8_t>(std::clamp(static_cast<int>(value), 0, 255));
}

void to_bytes(const float* __restrict from, std::uint8_t* __restrict to, std::int64_t count,
              float rounding) {
  for (std::int64_t i = 0; i < count; ++i) to[i] = to_byte(from[i] + rounding);
}

// The cubic is Keys's, with a = -1/2.
double weight_at(Filter filter, double offset) {
  const double x = std::abs(offset);
  if (filter == Filter::Linear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// Along one axis, output i is the sum of `count` inputs from first[i] on, each times its weight.
struct Taps {
  Taps(std::int64_t from, std::int64_t to, Filter filter) : first(to) {
    const double step = static_cast<double>(from) / static_cast<double>(to);
    const auto centre = [&](std::int64_t i) { return (static_cast<double>(i) + 0.5) * step; };
    if (filter == Filter::Nearest || from == to) {
      weights.assign(to, 1);
      // A running sum, as in Pillow, so that a centre on the border of two pixels takes the same.
      double at = centre(0);
      for (std::int64_t i = 0; i < to; ++i, at += step) {
        first[i] = std::min(static_cast<std::int64_t>(at), from - 1);
      }
      return;
    }
    const double stretch = std::max(step, 1.0);
    const double reach = (filter == Filter::Cubic ? 2 : 1) * stretch;
    count = std::min(static_cast<std::int64_t>(std::ceil(2 * reach)), from);
    weights.resize(to * count);
    for (std::int64_t i = 0; i < to; ++i) {
      const auto nearest = static_cast<std::int64_t>(std::floor(centre(i) - reach + 0.5));
      first[i] = std::clamp<std::int64_t>(nearest, 0, from - count);
      float* const own = &weights[i * count];
      double total = 0;
      for (std::int64_t k = 0; k < count; ++k) {
        const double offset = static_cast<double>(first[i] + k) + 0.5 - centre(i);
        total += own[k] = static_cast<float>(weight_at(filter, offset / stretch));
      }
      for (std::int64_t k = 0; k < count; ++k) own[k] *= static_cast<float>(1 / total);
    }
  }

  std::int64_t count = 1;
  std::vector<std::int64_t> first;
  std::vector<float> weights;
};

// Output row `y`, at the input's width. Rows go in pairs, which halves the passes over `to`.
void sum_rows(Grid from, const Taps& taps, std::int64_t y, float* __restrict to) {
  const std::int64_t size = from.row_size();
  const float* const weights = &taps.weights[y * taps.count];
  std::int64_t k = taps.count % 2;
  const std::uint8_t* __restrict row = from.row(taps.first[y]);
  if (k == 0) {
    std::fill_n(to, size, 0.0F);
  } else {
    for (std::int64_t i = 0; i < size; ++i) to[i] = weights[0] * row[i];
  }
  for (; k < taps.count; k += 2) {
    const std::uint8_t* __restrict upper = row + k * size;
    const std::uint8_t* __restrict lower = upper + size;
    for (std::int64_t i = 0; i < size; ++i) {
      to[i] += weights[k] * upper[i] + weights[k + 1] * lower[i];
    }
  }
}

// Rows that are resampled together, to share their weights and to hide the latency of the sums.
constexpr std::int64_t kBand = 4;

void sum_columns(const float* from, std::int64_t from_stride, const Taps& taps,
                 std::int64_t channels, float* to, std::int64_t to_stride) {
  const std::int64_t count = taps.count;
  const float* weights = taps.weights.data();
  for (const std::int64_t first : taps.first) {
    std::array<Lanes, kBand> sums{};
    const float* pixel = from + first * channels;
    for (std::int64_t k = 0; k < count; ++k, pixel += channels) {
      for (int r = 0; r < kBand; ++r) sums[r] += weights[k] * load(pixel + r * from_stride);
    }
    for (int r = 0; r < kBand; ++r) store(to + r * to_stride, sums[r]);
    weights += count;
    to += channels;
  }
}

// The weights of the four pixels around a point that lies `t` past the second. The cubic is the one
// that Pillow warps with: Keys's, with a = -1.
Lanes warp_weights(Filter filter, float t) {
  if (filter == Filter::Nearest) return t < 0.5F ? Lanes{0, 1, 0, 0} : Lanes{0, 0, 1, 0};
  if (filter == Filter::Linear) return Lanes{0, 1 - t, t, 0};
  return ((Lanes{-1, 1, -1, 1} * t + Lanes{2, -2, 1, -1}) * t + Lanes{-1, 0, 1, 0}) * t +
         Lanes{0, 1, 0, 0};
}

constexpr std::int64_t kBorder = 2;

// The image in reals, with its edge repeated kBorder times on every side.
std::vector<float> with_border(Grid image, std::int64_t stride) {
  std::vector<float> reals((image.height + 2 * kBorder) * stride + kLanes);
  const std::int64_t channels = image.channels;
  const std::int64_t size = image.row_size();
  for (std::int64_t y = -kBorder; y < image.height + kBorder; ++y) {
    float* const row = &reals[(y + kBorder) * stride + kBorder * channels];
    std::copy_n(image.row(std::clamp<std::int64_t>(y, 0, image.height - 1)), size, row);
    for (std::int64_t i = 0; i < kBorder * channels; ++i) {
      row[-1 - i] = row[channels - 1 - i];
      row[size + i] = row[size + i - channels];
    }
  }
  return reals;
}

// GCC exports whatever it clones, unless that is local to a file.
namespace cloned {

// Down the columns first, where the channels need no care. Unlike Pillow, it rounds only once.
WEFT_VECTORISED void resample(Grid from, Grid to, Filter filter) {
  const Taps down(from.height, to.height, filter);
  const Taps across(from.width, to.width, filter);
  const std::int64_t wide_stride = from.row_size() + kLanes;
  const std::int64_t done_stride = to.row_size() + kLanes;
  std::vector<float> wide(kBand * wide_stride);
  std::vector<float> done(kBand * done_stride);
  for (std::int64_t y = 0; y < to.height; y += kBand) {
    const std::int64_t rows = std::min(kBand, to.height - y);
    for (std::int64_t r = 0; r < rows; ++r) sum_rows(from, down, y + r, &wide[r * wide_stride]);
    sum_columns(wide.data(), wide_stride, across, from.channels, done.data(), done_stride);
    for (std::int64_t r = 0; r < rows; ++r) {
      to_bytes(&done[r * done_stride], to.row(y + r), to.row_size(), 0.5F);
    }
  }
}

WEFT_VECTORISED void warp(Grid from, Grid to, const std::array<double, 6>& matrix, Filter filter,
                          const std::array<std::uint8_t, 3>& fill) {
  const std::int64_t channels = from.channels;
  const std::int64_t stride = (from.width + 2 * kBorder) * channels;
  const std::vector<float> source = with_border(from, stride);
  const Lanes outside = {1.0F * fill[0], 1.0F * fill[1], 1.0F * fill[2], 0};
  const auto [a, b, c, d, e, f] = matrix;
  const auto width = static_cast<double>(from.width);
  const auto height = static_cast<double>(from.height);

  const auto value_at = [&](double x, double y) {
    if (!(x >= 0 && x < width && y >= 0 && y < height)) return outside;
    // Where the four by four pixels start, in the image with its border.
    const auto left = static_cast<std::int64_t>(x += 0.5);
    const auto top = static_cast<std::int64_t>(y += 0.5);
    const Lanes across = warp_weights(filter, static_cast<float>(x - static_cast<double>(left)));
    const Lanes down = warp_weights(filter, static_cast<float>(y - static_cast<double>(top)));
    const auto column = [&](int i) {
      const float* const pixel = &source[top * stride + (left + i) * channels];
      return across[i] *
             ((down[0] * load(pixel) + down[1] * load(pixel + stride)) +
              (down[2] * load(pixel + 2 * stride) + down[3] * load(pixel + 3 * stride)));
    };
    return (column(0) + column(1)) + (column(2) + column(3));
  };

  std::vector<float> row(to.row_size() + kLanes);
  for (std::int64_t j = 0; j < to.height; ++j) {
    const double y = static_cast<double>(j) + 0.5;
    for (std::int64_t i = 0; i < to.width; ++i) {
      const double x = static_cast<double>(i) + 0.5;
      store(&row[i * channels], value_at(a * x + b * y + c, d * x + e * y + f));
    }
    // Pillow rounds down. The allowance keeps a flat area from losing a level to rounding errors.
    to_bytes(row.data(), to.row(j), to.row_size(), 1e-3F);
  }
}

WEFT_VECTORISED void mirror(Grid image) {
  for (std::int64_t y = 0; y < image.height; ++y) {
    std::uint8_t* const row = image.row(y);
    std::reverse(row, row + image.row_size());
    if (image.channels == 1) continue;
    for (std::int64_t x = 0; x < image.width; ++x) std::swap(row[3 * x], row[3 * x + 2]);
  }
}

// ITU-R 601's weights, in 16 bits.
WEFT_VECTORISED void to_grey(Grid from, Grid to) {
  const std::uint8_t* __restrict in = from.data;
  std::uint8_t* __restrict out = to.data;
  if (from.channels == 1) return static_cast<void>(std::copy_n(in, from.size(), out));
  for (std::int64_t i = 0, pixels = from.height * from.width; i < pixels; ++i) {
    const int luma = 19595 * in[3 * i] + 38470 * in[3 * i + 1] + 7471 * in[3 * i + 2];
    out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = static_cast<std::uint8_t>((luma + 0x8000) >> 16);
  }
}

// A pixel counts 5 times, and each of its neighbours once.
WEFT_VECTORISED void smooth(Grid from, Grid to) {
  std::copy_n(from.data, from.size(), to.data);
  const std::int64_t step = from.channels;
  const std::int64_t size = from.row_size();
  for (std::int64_t y = 1; y + 1 < from.height; ++y) {
    const std::uint8_t* __restrict in = from.row(y);
    std::uint8_t* __restrict out = to.row(y);
    const auto column = [&](std::int64_t i) { return in[i - size] + in[i] + in[i + size]; };
    for (std::int64_t i = step; i < size - step; ++i) {
      const auto sum = static_cast<std::uint16_t>(column(i - step) + column(i) + column(i + step) +
                                                  4 * in[i] + 6);
      out[i] = static_cast<std::uint8_t>(sum / 13);
    }
  }
}

WEFT_VECTORISED void blend(Grid image, Grid base, float factor) {
  std::uint8_t* __restrict out = image.data;
  const std::uint8_t* __restrict in = base.data;
  for (std::int64_t i = 0, size = image.size(); i < size; ++i) {
    out[i] = to_byte(static_cast<float>(in[i]) + factor * static_cast<float>(out[i] - in[i]));
  }
}

WEFT_VECTORISED void to_reals(Grid from, float* to, std::span<const float> scale,
                              std::span<const float> shift) {
  // A whole number of pixels and of vectors.
  constexpr std::int64_t kPeriod = 96;
  std::array<float, kPeriod> scales{};
  std::array<float, kPeriod> shifts{};
  for (std::int64_t i = 0; i < kPeriod; ++i) {
    scales[i] = scale[i % from.channels];
    shifts[i] = shift[i % from.channels];
  }
  for (std::int64_t done = 0, size = from.size(); done < size; done += kPeriod) {
    const std::uint8_t* __restrict in = from.data + done;
    float* __restrict out = to + done;
    for (std::int64_t i = 0, count = std::min(kPeriod, size - done); i < count; ++i) {
      out[i] = static_cast<float>(in[i]) * scales[i] + shifts[i];
    }
  }
}

}  // namespace cloned
}  // namespace

void resample(Grid from, Grid to, Filter filter) { cloned::resample(from, to, filter); }

void warp(Grid from, Grid to, const std::array<double, 6>& matrix, Filter filter,
          const std::array<std::uint8_t, 3>& fill) {
  cloned::warp(from, to, matrix, filter, fill);
}

void mirror(Grid image) { cloned::mirror(image); }

void to_grey(Grid from, Grid to) { cloned::to_grey(from, to); }

void smooth(Grid from, Grid to) { cloned::smooth(from, to); }

void blend(Grid image, Grid base, float factor) { cloned::blend(image, base, factor); }

void to_reals(Grid from, float* to, std::span<const float> scale, std::span<const float> shift) {
  cloned::to_reals(from, to, scale, shift);
}

}  // namespace weft::data::pixels
