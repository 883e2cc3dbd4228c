// The innermost step of every generated product: a few rows and vectors of the result, summed in
// registers, while the memory that comes next is fetched.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/blocks.h"

namespace weft::cpu {

inline constexpr std::int64_t kTileRows = 6;
// Tiles take this many steps of their depth at a time.
inline constexpr std::int64_t kDepthUnit = 4;

// The columns of a whole tile. A panel is that many columns of B, with its rows one after another.
// In bfloat16 a step of the depth is two rows, whose elements alternate.
std::int64_t panel_width(const Processor& processor);
// LibraryCall::epilogue_lanes() for a result that is cut into panels every `columns`.
std::int32_t epilogue_lanes_for(std::int64_t columns, const Processor& processor);

// Memory to bring into L2, a little at each step of the tiles that run meanwhile. Asking for it all
// at once would stall the core for as long as a miss would.
class Prefetches {
 public:
  static constexpr std::int64_t kEntryBytes = 256;
  static constexpr int kFractionBits = 16;

  void clear() { size_ = position_ = rate_ = 0; }

  template <typename Element>
  void add(const Element* first, std::int64_t count) {
    const auto begin = reinterpret_cast<std::int64_t>(first);
    const auto bytes = count * static_cast<std::int64_t>(sizeof(Element));
    const std::int64_t entries = std::min(divide_up(bytes, kEntryBytes), kCapacity - size_);
    std::int64_t* to = addresses_.data() + size_;
    // Whole groups, which the compiler vectorises. The next call writes over what is too many.
    for (std::int64_t i = 0; i < entries; i += kGroup) {
#pragma GCC unroll 4
      for (std::int64_t j = 0; j < kGroup; ++j) to[i + j] = begin + (i + j) * kEntryBytes;
    }
    size_ += entries;
  }

  // Ends the list. `steps` is the sum of the depths of the tiles that will work through it.
  void spread_over(std::int64_t steps);
  // Or, with no work to do meanwhile.
  void fetch_now() const;

 private:
  friend class Tiles;
  static constexpr std::int64_t kCapacity = 4096;
  static constexpr std::int64_t kGroup = 4;

  std::array<std::int64_t, kCapacity + kGroup> addresses_;
  std::int64_t size_ = 0;
  std::int64_t position_ = 0;  // Fixed-point, as is the rate: entries for each step.
  std::int64_t rate_ = 0;
};

// c (+)= a x b. Tables give where each row starts, as an offset from the matrix's pointer.
struct TileOperands {
  const void* a;
  const std::int64_t* a_rows;  // Unless `a` is transposed,
  std::int64_t a_stride;       // in which case its steps are this far apart.
  const float* panel;
  float* c;
  const std::int64_t* c_rows;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;  // In steps.
  bool accumulate;
  // When set, the tile reads `b` instead of the panel, and fills the panel for the tiles after it.
  const float* b = nullptr;
  const std::int64_t* b_rows = nullptr;
  // When set, the sums go here in place of `c`, rounded.
  Half* rounded = nullptr;
};

// The tile kernels that one product needs. Sizes and strides are arguments, so all products share
// a small set.
class Tiles {
 public:
  // `dtype` is that of a and b. Only float32 tiles fill panels, and only bfloat16 ones round.
  Tiles(KernelCache& cache, bool a_transposed, DType dtype = DType::Float32);

  std::int64_t width() const { return width_; }

  // Compiles what it takes to cover a block of this size with tiles, from its top left corner. With
  // `fill_panels`, the first row of tiles may fill them.
  void prepare(std::int64_t rows, std::int64_t columns, bool fill_panels);

  void run(const TileOperands& tile, Prefetches& prefetches) const {
    const auto word = [](auto value) { return std::bit_cast<std::uint64_t>(value); };
    const std::array arguments = {word(tile.a),
                                  a_transposed_ ? word(tile.a_stride) : word(tile.a_rows),
                                  word(tile.panel),
                                  word(tile.b),
                                  word(tile.b_rows),
                                  word(tile.c),
                                  word(tile.rounded),
                                  std::uint64_t{tile.rounded != nullptr},
                                  word(tile.c_rows),
                                  word(tile.columns),
                                  word(tile.depth),
                                  std::uint64_t{tile.accumulate},
                                  std::uint64_t{0},
                                  word(prefetches.addresses_.data()),
                                  word(prefetches.position_),
                                  word(prefetches.rate_)};
    prefetches.position_ += prefetches.rate_ * tile.depth;
    functions_[tile.b != nullptr][tile.rows - 1][kind_of(tile.columns)](arguments.data(), 0, 1);
  }

 private:
  static constexpr std::size_t kMostVectors = 4;

  // Two for each number of vectors, since the last may be ragged.
  std::int64_t kind_of(std::int64_t columns) const {
    return (columns >> lane_bits_) + ((columns - 1) >> lane_bits_);
  }

  KernelCache* cache_;
  bool a_transposed_;
  DType dtype_;
  std::int64_t width_;
  int lane_bits_;
  KernelFunction functions_[2][kTileRows][2 * kMostVectors] = {};
};

}  // namespace weft::cpu
