// The transforms of Winograd's F(m x m, 3x3), and the cutting of images into its tiles.
//
// A 4x4 tile of a 3x3 convolution is  A' [(G w G') * (B' x B)] A,  where x is the 6x6 patch under
// the tile and * is element-wise. Summed over channels, each of the 36 positions of * is a matrix
// product, and together they take a quarter of the direct method's multiplications.
// Larger tiles take fewer still, but magnify rounding errors more.
#pragma once

#include <weft/shape.h>

#include <array>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/tile.h"
#include "jit/loop/builder.h"

namespace weft::cpu::winograd {

inline constexpr std::int64_t kWindow = 3;
inline constexpr std::int64_t kTaps = kWindow * kWindow;

// The relative error is about 1e-6 with the smallest tile, and doubles with each larger one.
inline constexpr std::int64_t kSmallestTile = 4;
inline constexpr std::int64_t kLargestTile = 7;

constexpr std::int64_t patch_side(std::int64_t tile_side) { return tile_side + kWindow - 1; }
constexpr std::int64_t positions_of(std::int64_t tile_side) {
  return patch_side(tile_side) * patch_side(tile_side);
}

// After its positions, a transform writes its operand's factor of the gross size, and then of the
// floor, if it has those. winograd_guard.h defines them.
inline constexpr std::int64_t kGuardPositions = 2;
// More than any transform magnifies by, so that a gross size overflows before any other sum does.
inline constexpr float kGrossScale = 256;

// Where each element of a square starts, row by row.
using Offsets = std::array<std::int64_t, positions_of(kLargestTile) + kGuardPositions>;

// The top left part of a tile.
struct Extent {
  std::int64_t rows = kLargestTile;
  std::int64_t columns = kLargestTile;
};

Offsets evenly_spaced(std::int64_t stride);

// One instruction, where Builder::minimum takes three to let a NaN win.
inline loop::Id lesser(loop::Builder& code, loop::Id a, loop::Id b) {
  return code.select(code.less(a, b), a, b);
}

// Transforms a square of elements, each of which is a run of channels.
class Transform {
 public:
  enum class Kind : std::uint8_t {
    Input,           // B' x B, its gross size and its floor
    Filter,          // G w G', likewise
    Output,          // A' m A
    GradientInput,   // B' x B, and the square of its gross size
    OutputGradient,  // A dy A', likewise
    FilterGradient,  // G' m G
  };

  // `dtype` is that of the side that is not transformed. The other is float32.
  Transform(Kind kind, std::int64_t tile_side, KernelCache& cache, DType dtype = DType::Float32);

  // `channels` is a whole number of vectors. An input's floor is that of the outputs in `wanted`.
  // A gross size is multiplied by `boost` before it is squared.
  void operator()(const void* from, const Offsets& from_offsets, void* to,
                  const Offsets& to_offsets, std::int64_t channels, Extent wanted = {},
                  float boost = 1) const;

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
    std::int64_t tile_side;
  };
  struct Margin {
    std::int64_t rows;
    std::int64_t columns;
  };

  // `shape` is [N, C, H, W]. The first square starts `margin` pixels before the corner.
  TiledImages(const Shape& shape, Grid grid, std::int64_t side, Margin margin);

  std::int64_t channels() const { return channels_; }
  std::int64_t tiles() const { return images_ * grid_.rows * grid_.columns; }

  // A pixel outside the image gets the offset `padding`.
  Offsets pixels(std::int64_t tile, std::int64_t padding) const;
  // How much of the tile is inside the images, which have no margin.
  Extent extent(std::int64_t tile) const;
  // Visits the lines of pixels that the tiles have, less those of the tiles above and to the left.
  template <typename Visit>
  void for_each_line(Range tiles, Range channels, const Visit& visit) const {
    for_each_piece(tiles, grid_.columns, grid_.columns, [&](std::int64_t band, Range across) {
      const std::int64_t down = band % grid_.rows;
      const Range rows = fresh_pixels({down, down + 1}, margin_.rows, height_);
      const Range columns = fresh_pixels(across, margin_.columns, width_);
      for (std::int64_t y = rows.begin; y < rows.end && !columns.empty(); ++y) {
        const std::int64_t pixel = (band / grid_.rows * height_ + y) * width_ + columns.begin;
        visit(kernels::Rectangle{pixel * channels_ + channels.begin, columns.size(),
                                 channels.size(), channels_});
      }
    });
  }
  template <typename Element>
  void prefetch(const Element* data, Range tiles, Range channels, Prefetches& prefetches) const {
    for_each_line(tiles, channels, [&](const kernels::Rectangle& line) {
      prefetches.add(data, sizeof(Element), line);
    });
  }

 private:
  Range fresh_pixels(Range tiles, std::int64_t margin, std::int64_t size) const;

  std::int64_t images_;
  std::int64_t channels_;
  std::int64_t height_;
  std::int64_t width_;
  Grid grid_;
  std::int64_t side_;
  Margin margin_;
};

// The tiles that cover images of this shape.
TiledImages::Grid grid_over(const Shape& shape, std::int64_t tile_side);

}  // namespace weft::cpu::winograd
