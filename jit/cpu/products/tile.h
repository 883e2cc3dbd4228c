// The innermost step of every generated product: a few rows and vectors of the result, summed in
// registers, while the memory that comes next is fetched.
#pragma once

#include <array>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/blocks.h"
#include "jit/cpu/products/product.h"

namespace weft::cpu {

inline constexpr std::int64_t kTileRows = 6;
// Tiles that read panels take this many steps of their depth at a time.
inline constexpr std::int64_t kDepthUnit = 4;

// The columns of a whole tile. A panel is that many columns of B, with its rows one after another.
// Where a step of the depth is two rows, their elements alternate.
std::int64_t panel_width(const Processor& processor, const Format& format = float32_format());

// Memory to bring into L2, a little at each step of the tiles that run meanwhile. Asking for it all
// at once would stall the core for as long as a miss would.
class Prefetches {
 public:
  static constexpr std::int64_t kEntryBytes = 256;
  static constexpr int kFractionBits = 16;

  void clear() { size_ = position_ = 0; }

  template <typename Element>
  void add(const Element* first, std::int64_t count) {
    const auto begin = reinterpret_cast<std::int64_t>(first);
    const auto bytes = count * static_cast<std::int64_t>(sizeof(Element));
    const std::int64_t entries = std::min(divide_up(bytes, kEntryBytes), kCapacity - size_);
    std::int64_t* to = addresses_.data() + size_;
    // Whole groups, which the compiler vectorises. The next call overwrites the surplus.
    for (std::int64_t i = 0; i < entries; i += kGroup) {
#pragma GCC unroll 4
      for (std::int64_t j = 0; j < kGroup; ++j) to[i + j] = begin + (i + j) * kEntryBytes;
    }
    size_ += entries;
  }

  void add(const void* data, std::int64_t element_bytes, const kernels::Rectangle& part);
  // What `kernel` will touch beside the call's own tensor.
  void add(const kernels::BlockKernel& kernel, const kernels::Rectangle& part);

  // Ends the list. `steps` is the sum of the depths of the tiles that will work through it, and
  // `reading_steps` the share of those that read B as it is stored, which can fetch more.
  void spread_over(std::int64_t steps, std::int64_t reading_steps = 0);
  // Fetches the whole list at once, for when there is no work to do meanwhile.
  void fetch_now() const { fetch({0, size_}); }

 private:
  friend class Tiles;
  // The tiles of a short sum have too few steps for their list. Its end is fetched between them.
  void fetch_excess(std::int64_t steps);
  void fetch(Range entries) const;

  static constexpr std::int64_t kCapacity = 4096;
  static constexpr std::int64_t kGroup = 4;

  std::array<std::int64_t, kCapacity + kGroup> addresses_;
  std::int64_t size_ = 0;
  std::int64_t position_ = 0;  // Fixed-point, as are the rates: entries for each step.
  std::int64_t rate_ = 0;
  std::int64_t reading_rate_ = 0;
  std::int64_t excess_position_ = 0;
  std::int64_t excess_rate_ = 0;
};

// c (+)= a x b. Tables give where each row starts, as an offset from the matrix's pointer. A kernel
// takes this as its arguments, so each field is one word.
struct TileOperands {
  const void* a;               // In the format's `panel` type.
  const std::int64_t* a_rows;  // Unless `a` is transposed,
  std::int64_t a_stride;       // in which case its steps are this far apart.
  const void* panel;
  void* c;
  const std::int64_t* c_rows;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;  // In steps.
  std::int64_t accumulates;

  // Whether the sums go to `rounded` in place of `c`, in the format's `a`.
  std::int64_t rounds = 0;
  void* rounded = nullptr;
  const std::int64_t* rounded_rows = nullptr;

  // When set, the tile reads `b` as it is stored, instead of the panel. Only where a step is one
  // element. The next fields are for such a tile.
  const void* b = nullptr;
  const std::int64_t* b_rows = nullptr;
  // If it has all kTileRows, it writes what it reads to the panel, for the tiles below it, in rows
  // this far apart. 0 keeps the writes in L1 when there are none.
  std::int64_t panel_stride = 0;
  // How far a, b and c move on from one repeat to the next.
  Batch::Offsets steps;

  // Tiles::run sets these.
  const void* null = nullptr;
  const std::int64_t* prefetched = nullptr;
  std::int64_t prefetch_position = 0;
  std::int64_t prefetch_rate = 0;
};

// The tile kernels of one format. Sizes and strides are arguments, so all products share them.
class Tiles {
 public:
  Tiles(KernelCache& cache, bool a_transposed, const Format& format = float32_format());

  std::int64_t width() const { return width_; }

  // Compiles what it takes to cover a block of this size with tiles, from its top left corner: with
  // those that read B as it is stored, or else with those that read panels.
  void prepare(std::int64_t rows, std::int64_t columns, bool reads_b = false) const;
  // See RoutineFamily.
  void expect_any_size() const { family_->expect_any(); }

  // Only a tile that reads B as it is stored can repeat.
  void run(TileOperands& tile, Prefetches& prefetches, std::int64_t repeats = 1) const {
    const bool reads_b = tile.b != nullptr;
    tile.prefetched = prefetches.addresses_.data();
    tile.prefetch_position = prefetches.position_;
    tile.prefetch_rate = reads_b ? prefetches.reading_rate_ : prefetches.rate_;
    prefetches.position_ += tile.prefetch_rate * tile.depth;
    if (prefetches.excess_rate_ > 0) prefetches.fetch_excess(tile.depth);
    (*family_)[variant(tile.rows, tile.columns, reads_b)](
        reinterpret_cast<const std::uint64_t*>(&tile), 0, static_cast<std::int32_t>(repeats));
  }

 private:
  // The first is for a whole panel. The others are for a narrower one, by its number of vectors.
  std::size_t variant(std::int64_t rows, std::int64_t columns, bool reads_b) const {
    const std::int64_t edge = columns == width_ ? 0 : ((columns - 1) >> lane_bits_) + 1;
    return static_cast<std::size_t>((edge * kTileRows + rows - 1) * 2 + (reads_b ? 1 : 0));
  }

  std::int64_t width_;
  int lane_bits_;
  RoutineFamily* family_;
};

}  // namespace weft::cpu
