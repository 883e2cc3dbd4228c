// The transforms of Winograd's F(4x4, 3x3), and the cutting of images into its tiles.
//
// A 4x4 tile of a 3x3 convolution is  A' [(G w G') * (B' x B)] A,  where x is the 6x6 patch under
// the tile and * is element-wise. Summed over channels, each of the 36 positions of * is a matrix
// product, and together they take a quarter of the direct method's multiplications.
#pragma once

#include <weft/shape.h>

#include <array>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu::winograd {

inline constexpr std::int64_t kWindow = 3;
inline constexpr std::int64_t kTaps = kWindow * kWindow;
inline constexpr std::int64_t kTileSide = 4;
inline constexpr std::int64_t kPatchSide = kTileSide + kWindow - 1;
inline constexpr std::int64_t kPositions = kPatchSide * kPatchSide;

// Where each element of a square starts, row by row.
using Offsets = std::array<std::int64_t, kPositions>;

Offsets evenly_spaced(std::int64_t stride);

// Transforms a square of elements, each of which is a run of channels.
class Transform {
 public:
  enum class Kind : std::uint8_t {
    Input,           // B' x B
    Filter,          // G w G'
    Output,          // A' m A
    OutputGradient,  // A dy A'
    FilterGradient,  // G' m G
  };

  Transform(Kind kind, KernelCache& cache);

  // `channels` is a whole number of vectors.
  void operator()(const float* from, const Offsets& from_offsets, float* to,
                  const Offsets& to_offsets, std::int64_t channels) const;

 private:
  KernelFunction function_;
  int lanes_;
};

// A channels-last batch of images, with a square of pixels for each tile of a convolution's output.
class TiledImages {
 public:
  struct Grid {
    std::int64_t rows;
    std::int64_t columns;
  };

  // `shape` is [N, C, H, W]. The first square starts `margin` pixels before the corner.
  TiledImages(const Shape& shape, Grid grid, std::int64_t side, Grid margin);

  std::int64_t channels() const { return channels_; }
  std::int64_t tiles() const { return images_ * grid_.rows * grid_.columns; }

  // A pixel outside the image gets the offset `padding`.
  Offsets pixels(std::int64_t tile, std::int64_t padding) const;
  void prefetch(const float* data, Range tiles, Range channels, Prefetches& prefetches) const;

 private:
  std::int64_t images_;
  std::int64_t channels_;
  std::int64_t height_;
  std::int64_t width_;
  Grid grid_;
  std::int64_t side_;
  Grid margin_;
};

// The tiles that cover images of this shape.
TiledImages::Grid grid_over(const Shape& shape);

}  // namespace weft::cpu::winograd
