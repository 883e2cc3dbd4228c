#include "jit/cpu/products/gemm.h"

#include <array>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/stealing.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// No block is longer along any axis.
constexpr std::int64_t kLongestBlock = 1024;

// In multiply-adds, of which a core does 32 a cycle: bringing an element from memory takes about
// half a cycle that is not hidden, and waking the pool about 2 us.
constexpr double kElementCost = 16;
constexpr double kWakeCost = 200'000;

// With no more rows than this, each element of B is fetched in about the time that it is used.
constexpr std::int64_t kFewRows = 102;

// Of each share, when workers may take each other's.
constexpr std::int64_t kPieces = 5;

// The part of a matrix that a block uses.
struct Window {
  Range rows;
  Range columns;
  std::array<std::int64_t, kLongestBlock> offsets;
};

// One matrix, as a worker moves over it: the window in use, and the one after it.
template <typename Element>
class Cursor {
 public:
  Cursor(const Matrix& matrix, const Element* data, const void* padding)
      : matrix_(matrix), data_(data), padding_(offset_to(data, padding)) {}

  const std::int64_t* offsets() const { return windows_[current_].offsets.data(); }
  // Whether the last advance() changed the window.
  bool moved() const { return moved_; }

  void look_ahead(Range rows, Range columns, Prefetches& prefetches) {
    if (matrix_.transposed) std::swap(rows, columns);
    const Window& current = windows_[current_];
    will_move_ = rows != current.rows || columns != current.columns;
    if (!will_move_) return;
    Window& next = windows_[1 - current_];
    next.rows = rows;
    next.columns = columns;
    matrix_.find_rows(rows, columns.begin, padding_, next.offsets.data());
    if (!matrix_.patches && columns.size() == matrix_.stride) {
      return prefetches.add(data_ + next.offsets[0], rows.size() * columns.size());
    }
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      prefetches.add(data_ + next.offsets[i], columns.size());
    }
  }

  void advance() {
    moved_ = std::exchange(will_move_, false);
    if (moved_) current_ = 1 - current_;
  }

 private:
  const Matrix& matrix_;
  const Element* data_;
  std::int64_t padding_;
  std::array<Window, 2> windows_;
  int current_ = 0;
  bool will_move_ = false;
  bool moved_ = false;
};

Range within_run(Range block, std::int64_t run_length) {
  return {block.begin, std::min(block.end, (block.begin / run_length + 1) * run_length)};
}

}  // namespace

// Computes one share, block after block: a block of B is packed into panels once, and stays in the
// cache while the rows of A and C stream past it.
template <typename Element>
class Gemm::Worker {
 public:
  // The share's sums go to `c`, and when they are whole to `result`, unless that is null. In
  // float32 those are the same.
  Worker(const Gemm& gemm, std::int64_t index, const Block& share,
         const kernels::LibraryOperands& operands, float* c, Element* result)
      : gemm_(gemm),
        epilogue_(result == nullptr ? nullptr : operands.epilogue),
        share_(share),
        a_(static_cast<const Element*>(operands.a)),
        b_(static_cast<const Element*>(operands.b)),
        packed_(static_cast<const float*>(operands.packed)),
        c_(c),
        result_(result),
        panels_(gemm.panels_.in(operands.workspace, index)),
        strips_(gemm.strips_.in(operands.workspace, index)),
        padding_(gemm.padding_.in(operands.workspace, index)),
        a_cursor_(gemm.product_.a, a_, padding_),
        b_cursor_(gemm.product_.b, b_, padding_),
        c_cursor_(gemm.product_.c, result != nullptr ? result : reinterpret_cast<Element*>(c),
                  padding_) {
    std::fill_n(padding_, gemm.padding_.stride, 0.0F);
  }

  void run() {
    std::optional<Block> next = starting_at(share_.m.begin, share_.n.begin, share_.k.begin);
    look_ahead(*next);
    while (next) {
      const Block block = *next;
      for (Cursor<Element>* cursor : {&a_cursor_, &b_cursor_, &c_cursor_}) cursor->advance();
      next = after(block);
      prefetches_.clear();
      if (packed_ != nullptr) prefetch_packed(block);
      if (next) look_ahead(*next);
      multiply(block);
    }
  }

 private:
  static constexpr bool kHalves = std::is_same_v<Element, Half>;
  static constexpr std::int64_t kPair = kHalves ? 2 : 1;

  Block starting_at(std::int64_t m, std::int64_t n, std::int64_t k) const {
    return {share_.m.block(m, gemm_.block_m_), gemm_.block_of_n(share_.n, n),
            gemm_.block_of_k(share_.k, k)};
  }

  std::optional<Block> after(const Block& block) const {
    const auto& [m, n, k] = block;
    if (m.end < share_.m.end) return starting_at(m.end, n.begin, k.begin);
    if (k.end < share_.k.end) return starting_at(share_.m.begin, n.begin, k.end);
    if (n.end < share_.n.end) return starting_at(share_.m.begin, n.end, share_.k.begin);
    return std::nullopt;
  }

  void look_ahead(const Block& block) {
    if (packed_ == nullptr) b_cursor_.look_ahead(block.k, block.n, prefetches_);
    a_cursor_.look_ahead(block.m, block.k, prefetches_);
    c_cursor_.look_ahead(block.m, block.n, prefetches_);
    if (!is_finished_by(block)) return;
    for (const void* companion : epilogue_->companions) {
      for_each_run(block, [&](std::int64_t first, std::int64_t count) {
        prefetches_.add(static_cast<const Element*>(companion) + first, count);
      });
    }
  }

  // The blocks that use one block of B each fetch their part of the next.
  void prefetch_packed(const Block& block) {
    const std::optional<Block> next = after({share_.m, block.n, block.k});
    if (!next) return;
    const std::int64_t width = gemm_.tiles_.width();
    const auto row_at = [&](std::int64_t m) {
      return next->k.begin + next->k.size() * (m - share_.m.begin) / share_.m.size();
    };
    for (std::int64_t column = next->n.begin; column < next->n.end; column += width) {
      const std::int64_t first = gemm_.packed_offset(row_at(block.m.begin), column);
      prefetches_.add(packed_ + first, gemm_.packed_offset(row_at(block.m.end), column) - first);
    }
  }

  bool is_finished_by(const Block& block) const {
    return epilogue_ != nullptr && block.k.end == share_.k.end;
  }

  // Visits the consecutive elements that the block has of a dense result.
  template <typename Visit>
  void for_each_run(const Block& block, const Visit& visit) const {
    const std::int64_t n = gemm_.product_.n;
    if (block.n.size() == n) return visit(block.m.begin * n, block.m.size() * n);
    for (std::int64_t row = block.m.begin; row < block.m.end; ++row) {
      visit(row * n + block.n.begin, block.n.size());
    }
  }

  void multiply(const Block& block) {
    const std::int64_t width = gemm_.tiles_.width();
    const std::int64_t rows = block.m.size();
    const std::int64_t columns = block.n.size();
    prefetches_.spread_over(divide_up(rows, kTileRows) * divide_up(columns, width) *
                            divide_up(block.k.size(), kPair));
    if (gemm_.packs_a_ && a_cursor_.moved()) {
      fill_strips(a_, a_cursor_.offsets(), rows, block.k.size(), strips_);
    }
    if (gemm_.panel_outer_) {
      for (std::int64_t column = 0; column < columns; column += width) {
        for (std::int64_t row = 0; row < rows; row += kTileRows) run_tile(block, row, column);
      }
      finish(block);
    } else {
      for (std::int64_t row = 0; row < rows; row += kTileRows) {
        for (std::int64_t column = 0; column < columns; column += width)
          run_tile(block, row, column);
        // While the strip is in L1.
        finish({block.m.block(block.m.begin + row, kTileRows), block.n, block.k});
      }
    }
  }

  void finish(const Block& block) {
    if (is_finished_by(block)) for_each_run(block, *epilogue_);
  }

  void run_tile(const Block& block, std::int64_t row, std::int64_t column) {
    const Product& product = gemm_.product_;
    const std::int64_t width = gemm_.tiles_.width();
    // A panel that no later block needs can take the place, in L1, of the one before it.
    const bool reuses_panel = gemm_.panel_outer_ && block.m == share_.m;
    const std::int64_t steps = divide_up(block.k.size(), kPair);
    float* panel = panels_ + (reuses_panel ? 0 : column * steps);
    TileOperands tile{.a = product.a.transposed ? a_ + a_cursor_.offsets()[0] + row : a_,
                      .a_rows = a_cursor_.offsets() + row,
                      .a_stride = product.a.stride,
                      .panel = panel,
                      .c = c_ + column,
                      .c_rows = c_cursor_.offsets() + row,
                      .rows = std::min(kTileRows, block.m.size() - row),
                      .columns = std::min(width, block.n.size() - column),
                      .depth = steps,
                      .accumulate = product.accumulate || block.k.begin > share_.k.begin};
    if (gemm_.packs_a_) {
      tile.a = strips_ + row * steps;
      tile.a_stride = kTileRows * kPair;
    }
    if constexpr (kHalves) {
      const bool rounds = result_ != nullptr && !product.wide_c;
      if (rounds && block.k.end == share_.k.end) tile.rounded = result_ + column;
    }
    if (packed_ != nullptr) {
      tile.panel = packed_ + gemm_.packed_offset(block.k.begin, block.n.begin + column);
    } else if (row == 0 && b_cursor_.moved()) {
      if (product.b.transposed) {
        fill_panel_transposing(b_ + b_cursor_.offsets()[column], product.b.stride, tile.columns,
                               block.k.size(), panel, width);
      } else if constexpr (kHalves) {
        fill_panel(b_ + column, b_cursor_.offsets(), tile.columns, block.k.size(), panel, width);
      } else {
        tile.b = b_ + column;
        tile.b_rows = b_cursor_.offsets();
      }
    }
    gemm_.tiles_.run(tile, prefetches_);
  }

  const Gemm& gemm_;
  const kernels::Epilogue* epilogue_;
  Block share_;
  const Element* a_;
  const Element* b_;
  const float* packed_;
  float* c_;
  Element* result_;
  float* panels_;
  float* strips_;
  float* padding_;  // Zeros to read, or room for results that nobody wants; never both.
  Cursor<Element> a_cursor_;
  Cursor<Element> b_cursor_;
  Cursor<Element> c_cursor_;
  Prefetches prefetches_;
};

Gemm::Gemm(const Product& product, int threads, KernelCache& cache)
    : product_(product), tiles_(cache, product.a.transposed, product.dtype) {
  share_out(threads);
  choose_blocks(cache.processor());
  for (const Block& share : shares_) {
    for (Range n = block_of_n(share.n, share.n.begin); !n.empty(); n = block_of_n(share.n, n.end)) {
      tiles_.prepare(share.m.size(), n.size(), !product.b.transposed && pair() == 1);
    }
  }
  if (product.steady_b && k_parts_ == 1 && shares_.size() > 1) cut_pieces();
  taken_ = workspace_.add(std::ssize(pieces_));
  panels_ = workspace_.add(block_k_ / pair() * block_n_, std::ssize(shares_));
  strips_ = workspace_.add(packs_a_ ? block_k_ / pair() * block_m_ : 0, std::ssize(shares_));
  padding_ = workspace_.add(std::max(block_k_, block_n_), std::ssize(shares_));
  partial_sums_ = workspace_.add(product.m * product.n, k_parts_ - 1);
  const bool in_one_go = block_of_k(shares_[0].k, 0).end == product.k;
  unrounded_ =
      workspace_.add(pair() == 1 || product.wide_c || in_one_go ? 0 : product.m * product.n);
}

// Cuts m, n and k into the numbers of parts that leave the least to the busiest worker.
void Gemm::share_out(int threads) {
  const std::int64_t m = product_.m;
  const std::int64_t n = product_.n;
  const std::int64_t k = product_.k;
  const std::int64_t strips = divide_up(m, kTileRows);
  const std::int64_t panels = divide_up(n, tiles_.width());
  const bool dense_result = !product_.accumulate && !product_.c.patches && product_.c.stride == n;
  const std::int64_t slices = dense_result ? divide_up(k, kLineFloats) : 1;
  std::array<std::int64_t, 3> best{};
  double least = std::numeric_limits<double>::infinity();
  for (std::int64_t pk = 1; pk <= std::min<std::int64_t>(threads, slices); ++pk) {
    for (std::int64_t pn = 1; pn <= std::min(threads / pk, panels); ++pn) {
      for (const std::int64_t pm : {std::int64_t{1}, std::min(threads / pk / pn, strips)}) {
        const auto rows = static_cast<double>(divide_up(strips, pm) * kTileRows);
        const auto columns = static_cast<double>(divide_up(panels, pn) * tiles_.width());
        const auto depth = static_cast<double>(divide_up(k, pk));
        const double results = rows * columns * (pk > 1 ? 3 : 1);
        const double cost = rows * columns * depth +
                            kElementCost * ((rows + columns) * depth + results) +
                            kWakeCost * ((pm * pn * pk > 1) + (pk > 1));
        if (cost < least) least = cost, best = {pm, pn, pk};
      }
    }
  }
  const auto [pm, pn, pk] = best;
  k_parts_ = pk;
  for (std::int64_t i = 0; i < pm * pn * pk; ++i) {
    shares_.push_back({Range{0, m}.part(i / pn % pm, pm, kTileRows),
                       Range{0, n}.part(i % pn, pn, tiles_.width()),
                       Range{0, k}.part(i / pn / pm, pk, kLineFloats)});
  }
}

// Cores seldom run equally fast, so the end of each share is cut into ever smaller pieces, for a
// worker that finishes early to take. That changes no sum. Each piece reads the whole of A or of
// B, so the cut goes across the larger.
void Gemm::cut_pieces() {
  for (const Block& share : shares_) {
    const bool by_rows = share.m.size() >= share.n.size();
    Range rest = by_rows ? share.m : share.n;
    for (std::int64_t i = 0; i < kPieces; ++i) {
      const std::int64_t unit = by_rows ? kTileRows : tiles_.width();
      const std::int64_t size = i + 1 == kPieces ? rest.size() : rest.size() * (i == 0 ? 3 : 2) / 4;
      Block& piece = pieces_.emplace_back(share);
      (by_rows ? piece.m : piece.n) = rest.block(rest.begin, round_up(size, unit));
      rest.begin = (by_rows ? piece.m : piece.n).end;
    }
  }
}

void Gemm::choose_blocks(const Processor& processor) {
  Block largest;
  for (const auto& [m, n, k] : shares_) {
    largest.m.end = std::max(largest.m.end, m.size());
    largest.n.end = std::max(largest.n.end, n.size());
    largest.k.end = std::max(largest.k.end, k.size());
  }
  const std::int64_t depth = std::min(largest.k.size(), product_.a.run_length(product_.k));
  const std::int64_t columns = std::min(largest.n.size(), product_.b.run_length(product_.n));
  const std::int64_t width = tiles_.width();
  const auto set = [&](std::int64_t m, std::int64_t k, std::int64_t b_bytes) {
    block_m_ = even_block(largest.m.size(), m, kTileRows);
    block_k_ = even_block(depth, std::min(kLongestBlock, k * pair()), kLineFloats * pair());
    block_n_ = even_block(
        columns, std::min(kLongestBlock, b_bytes / kFloatBytes * pair() / block_k_), width);
  };
  const std::int64_t l1_depth = processor.l1_bytes * 2 / 3 / kFloatBytes / width;
  const std::int64_t l2 = processor.l2_bytes;
  if (product_.a.transposed) {
    // Columns of A that lie far apart share cache sets, and a narrow panel has little work to hide
    // the misses behind. Copying A gains up to 50% when enough panels use the copy. Otherwise it is
    // read in place, with the panel held in L1. Pairs have to be made by a copy.
    packs_a_ = pair() > 1 || (product_.a.stride >= 8 * width && columns >= 4 * width);
    panel_outer_ = !packs_a_;
    return packs_a_ ? set(48, 256, l2 * 2 / 5) : set(264, l1_depth, l2 / 5);
  }
  // Packed panels cost nothing to start, so a tile goes as deep as it can.
  if (product_.steady_b)
    return largest.m.size() > kFewRows ? set(72, kLongestBlock, l2 / 4)
                                       : set(kFewRows, kLongestBlock, l2 / 8);
  // Rows of A stay in L1 and B streams from L2. Depth matters most: 512 is 20% faster than 128.
  if (largest.m.size() > kFewRows) return set(36, 512, l2 / 4);
  // Fetching B sets the pace, so blocks are small, and long in the direction of its memory.
  return product_.b.transposed ? set(kFewRows, l1_depth, 0) : set(kFewRows, 64, l2 / 8);
}

Range Gemm::block_of_n(Range share, std::int64_t first) const {
  return within_run(share.block(first, block_n_), product_.b.run_length(product_.n));
}

Range Gemm::block_of_k(Range share, std::int64_t first) const {
  return within_run(share.block(first, block_k_), product_.a.run_length(product_.k));
}

template <typename Element>
void Gemm::run_as(const kernels::LibraryOperands& operands) const {
  void* workspace = operands.workspace;
  auto* result = static_cast<Element*>(operands.out);
  const bool rounds = pair() > 1 && !product_.wide_c;
  float* sums = rounds ? unrounded_.in(workspace) : static_cast<float*>(operands.out);
  const std::int64_t workers = std::ssize(shares_);
  if (operands.packed != nullptr && !pieces_.empty()) {
    return run_stealing(
        workers, kPieces, taken_.in(workspace), [&](std::int64_t worker, std::int64_t piece) {
          if (!pieces_[piece].m.empty() && !pieces_[piece].n.empty())
            Worker<Element>(*this, worker, pieces_[piece], operands, sums, result).run();
        });
  }
  parallel_ranges(workers, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t k_part = i / (workers / k_parts_);
      Worker<Element>(*this, i, shares_[i], operands,
                      k_part == 0 ? sums : partial_sums_.in(workspace, k_part - 1),
                      k_parts_ == 1 ? result : nullptr)
          .run();
    }
  });
  if (k_parts_ == 1) return;

  const std::int64_t elements = product_.m * product_.n;
  add_partial_sums(partial_sums_.in(workspace), partial_sums_.stride, k_parts_ - 1, sums, elements);
  if (rounds) round_sums(sums, static_cast<Half*>(operands.out), elements);
  if (operands.epilogue == nullptr) return;
  parallel_ranges(product_.m, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * product_.n;
    (*operands.epilogue)(first, end* product_.n - first);
  });
}

void Gemm::run(const kernels::LibraryOperands& operands) const {
  pair() == 1 ? run_as<float>(operands) : run_as<Half>(operands);
}

kernels::Packing Gemm::packing() const {
  if (!product_.steady_b) return {};
  const std::int64_t words = packed_offset(0, round_up(product_.n, tiles_.width()));
  return {format_text("panels of {} {} from {} by {}{}", tiles_.width(), product_.dtype, product_.k,
                      product_.n, product_.b.transposed ? " transposed" : ""),
          static_cast<std::size_t>(words * kFloatBytes)};
}

template <typename Element>
void Gemm::pack_as(const Element* b, float* panels) const {
  const std::int64_t width = tiles_.width();
  const Matrix& matrix = product_.b;
  parallel_ranges(divide_up(product_.n, width), [&](std::int64_t begin, std::int64_t end) {
    std::array<std::int64_t, kLongestBlock> offsets;
    for (std::int64_t column = begin * width; column < end * width; column += width) {
      const std::int64_t columns = std::min(width, product_.n - column);
      for (std::int64_t k = 0; k < product_.k; k += kLongestBlock) {
        const Range rows = Range{0, product_.k}.block(k, kLongestBlock);
        float* panel = panels + packed_offset(k, column);
        if (matrix.transposed) {
          fill_panel_transposing(b + column * matrix.stride + k, matrix.stride, columns,
                                 rows.size(), panel, width);
        } else {
          matrix.find_rows(rows, column, 0, offsets.data());
          fill_panel(b, offsets.data(), columns, rows.size(), panel, width);
        }
      }
    }
  });
}

void Gemm::pack(const void* b, float* panels) const {
  pair() == 1 ? pack_as(static_cast<const float*>(b), panels)
              : pack_as(static_cast<const Half*>(b), panels);
}

}  // namespace weft::cpu
