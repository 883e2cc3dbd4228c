#include "jit/cpu/products/gemm.h"

#include <cstring>
#include <optional>
#include <utility>

#include "jit/cpu/products/cursor.h"
#include "jit/cpu/products/stealing.h"
#include "runtime/base/check.h"
#include "runtime/cpu/thread_pool.h"

namespace weft::cpu {
namespace {

// An epilogue finds this many elements in L1, and they outweigh its call.
constexpr std::int64_t kEpilogueElements = 1536;
// A result is kept out of its own memory only if the rows that wait for the epilogue span no more.
constexpr std::int64_t kMostWaitingBytes = 1 << 20;

Range within_run(Range block, std::int64_t run_length) {
  return {block.begin, std::min(block.end, (block.begin / run_length + 1) * run_length)};
}

void space_evenly(std::int64_t* offsets, std::int64_t count, std::int64_t stride) {
  Matrix{stride}.find_rows(0, {0, count}, 0, 0, offsets);
}

// The stride of copied rows: whole vectors, with room to complete a step, and an odd number of
// lines so that the rows spread over the cache's sets.
std::int64_t staging_stride(std::int64_t columns) {
  return round_up(columns, 2 * kLineFloats) + kLineFloats;
}

}  // namespace

// Computes one share, block after block: a block of B is packed into panels once, and stays in the
// cache while the rows of A and C stream past it.
class Gemm::Worker {
 public:
  // The sums go to the product's `c`, or else to `partial_result`, which is dense.
  Worker(const Gemm& gemm, std::int64_t index, const Block& share,
         const kernels::ProductOperands& operands, std::int64_t tap, const PanelSource* source,
         std::byte* partial_result)
      : gemm_(gemm),
        product_(gemm.product_),
        format_(gemm.format_),
        blocking_(gemm.blocking_),
        index_(index),
        share_(share),
        workspace_(operands.workspace),
        is_partial_(partial_result != nullptr),
        epilogue_(is_partial_ ? nullptr : operands.blocks.epilogue),
        prologue_(operands.blocks.prologue),
        spares_result_(epilogue_ != nullptr && epilogue_->consumes && gemm.support_.spares_result),
        packed_(static_cast<const std::byte*>(operands.packed)),
        source_(source),
        dense_{product_.n},
        c_(is_partial_ ? partial_result : static_cast<std::byte*>(operands.out)),
        c_type_(is_partial_ ? format_.sum : product_.result),
        first_c_column_(tap * product_.n),
        a_cursor_(product_.a, operands.a, format_.a, own(gemm.padding_)),
        b_cursor_(product_.b, operands.b, format_.b, own(gemm.padding_)),
        c_cursor_(is_partial_ ? dense_ : product_.c, c_, c_type_, own(gemm.padding_)) {
    std::memset(own(gemm.padding_), 0, gemm.padding_.stride_bytes());
    if (format_.widens_b()) space_evenly(panel_rows_.data(), blocking_.k, gemm.tiles_.width());
    if (product_.b.unfolded) space_evenly(b_rows_.data(), blocking_.k, gemm.b_staging_.stride);
    if (gemm.a_staging_.stride > 0) {
      space_evenly(a_rows_.data(), product_.a.transposed ? blocking_.k : blocking_.m,
                   gemm.a_staging_.stride);
    }
    if (spares_result_) space_evenly(waiting_rows_.data(), gemm.epilogue_rows_, product_.c.stride);
    if (rounds()) space_evenly(unrounded_rows_.data(), blocking_.m, blocking_.n);
    tile_.a_stride = blocking_.packs_a ? kTileRows * format_.step
                     : gemm.widen_a_   ? gemm.a_staging_.stride
                                       : product_.a.stride;
    tile_.panel_stride = share.m.size() > kTileRows ? gemm.tiles_.width() : 0;
  }

  void run() {
    std::optional<Block> next = first_of(share_.batch.begin);
    look_ahead(*next);
    while (next) {
      const Block block = *next;
      for (Cursor* cursor : {&a_cursor_, &b_cursor_, &c_cursor_}) cursor->advance();
      next = after(block);
      prefetches_.clear();
      if (packed_ != nullptr) prefetch_packed(block);
      if (next) look_ahead(*next);
      multiply(block);
    }
  }

 private:
  std::byte* own(const WorkspaceLayout::Region& region) const {
    return region.bytes_in(workspace_, index_);
  }
  bool rounds() const { return c_type_ != format_.sum; }
  bool ends_sums(const Block& block) const { return block.k.end == share_.k.end; }

  Block starting_at(std::int64_t matrix, std::int64_t m, std::int64_t n, std::int64_t k) const {
    return {{matrix, matrix + 1},
            share_.m.block(m, blocking_.m),
            gemm_.block_of_n(share_.n, n),
            gemm_.block_of_k(share_.k, k)};
  }
  Block first_of(std::int64_t matrix) const {
    return starting_at(matrix, share_.m.begin, share_.n.begin, share_.k.begin);
  }

  std::optional<Block> after(const Block& block) const {
    const auto& [batch, m, n, k] = block;
    if (m.end < share_.m.end) return Block{batch, share_.m.block(m.end, blocking_.m), n, k};
    if (k.end < share_.k.end) return starting_at(batch.begin, share_.m.begin, n.begin, k.end);
    if (n.end < share_.n.end)
      return starting_at(batch.begin, share_.m.begin, n.end, share_.k.begin);
    if (batch.end < share_.batch.end) return first_of(batch.end);
    return std::nullopt;
  }

  void look_ahead(const Block& block) {
    const Batch::Offsets origins = product_.batch[block.batch.begin];
    if (source_ != nullptr) {
      if (block.m.begin == share_.m.begin) source_->look_ahead(block.k, block.n, prefetches_);
    } else if (packed_ == nullptr) {
      b_cursor_.look_ahead(origins.b, block.k, block.n, prefetches_);
    }
    a_cursor_.look_ahead(origins.a, block.m, block.k, prefetches_);
    for_each_prologue(block, [&](const kernels::BlockKernel& kernel, const auto& part) {
      prefetches_.add(kernel, part);
    });
    if (rounds() && !ends_sums(block)) return;
    if (!spares_result_)
      c_cursor_.look_ahead(
          is_partial_ ? block.batch.begin * product_.m * product_.n : origins.c, block.m,
          {first_c_column_ + block.n.begin, first_c_column_ + block.n.end}, prefetches_);
    if (epilogue_ != nullptr && ends_sums(block))
      prefetches_.add(*epilogue_, product_.c.rectangle(origins.c, block.m, block.n));
  }

  // Visits the parts of A and B that a prologue makes, and that this block is the first to read.
  void for_each_prologue(const Block& block, const auto& visit) const {
    const auto [of_a, of_b] = prologue_;
    if (of_a != nullptr && block.n.begin == share_.n.begin)
      visit(*of_a, product_.a.rectangle(product_.batch[block.batch.begin].a, block.m, block.k));
    if (of_b != nullptr && block.m.begin == share_.m.begin)
      visit(*of_b, product_.b.rectangle(product_.batch[block.batch.begin].b, block.k, block.n));
  }

  const std::byte* packed_panel(const Block& block, std::int64_t k, std::int64_t column) const {
    return packed_ +
           gemm_.packed_offset(product_.batch.distinct_b_index(block.batch.begin), k, column);
  }

  // The blocks that use one block of B each fetch their part of the next.
  void prefetch_packed(const Block& block) {
    const std::optional<Block> next = after({block.batch, share_.m, block.n, block.k});
    if (!next) return;
    const auto row_at = [&](std::int64_t m) {
      return next->k.begin + next->k.size() * (m - share_.m.begin) / share_.m.size();
    };
    const std::int64_t first = row_at(block.m.begin);
    const std::int64_t width = gemm_.tiles_.width();
    const std::int64_t bytes = (row_at(block.m.end) - first) * width * bytes_of(format_.b);
    for (std::int64_t column = next->n.begin; column < next->n.end; column += width)
      prefetches_.add(packed_panel(*next, first, column), bytes);
  }

  // Makes whatever copies the tiles need of this block of A.
  void stage_a() {
    const Staging& staging = gemm_.a_staging_;
    const std::int64_t rows = a_cursor_.window().rows.size();
    const std::int64_t columns = a_cursor_.window().columns.size();
    a_ = a_cursor_.rows();
    // A tile would read a whole step past the end of such a row.
    const bool ends_midstep = !product_.a.transposed && columns % format_.step != 0;
    if (product_.a.unfolded || ends_midstep) {
      std::byte* copy = own(staging.copied);
      a_cursor_.copy_to(copy, staging.stride);
      a_ = {copy, a_rows_.data()};
      // Only pairs of halves make longer steps.
      for (std::int64_t row = 0; ends_midstep && row < rows; ++row)
        std::memset(copy + (a_rows_[row] + columns) * sizeof(Half), 0, sizeof(Half));
    }
    if (gemm_.widen_a_) {
      (*gemm_.widen_a_)(a_, rows, columns, own(staging.widened), staging.stride);
      a_ = {own(staging.widened), a_rows_.data()};
    }
    if (blocking_.packs_a) fill_strips(format_, a_, columns, rows, own(gemm_.strips_));
  }

  void stage_b() {
    b_ = b_cursor_.rows();
    if (!product_.b.unfolded) return;
    b_cursor_.copy_to(own(gemm_.b_staging_.copied), gemm_.b_staging_.stride);
    b_ = {own(gemm_.b_staging_.copied), b_rows_.data()};
  }

  // An address that depends on a tile's place in its block.
  template <typename Byte>
  struct Place {
    Byte* first = nullptr;
    std::int64_t step = 0;  // For each row, or for each column.

    Byte* at(std::int64_t i) const { return first + i * step; }
  };

  void multiply(const Block& block) {
    const std::int64_t width = gemm_.tiles_.width();
    const std::int64_t rows = block.m.size();
    const std::int64_t columns = block.n.size();
    const std::int64_t steps = divide_up(block.k.size(), format_.step);
    // The first strip to use the panels has them made.
    const bool makes_panels =
        block.m.begin == share_.m.begin && (packed_ == nullptr || format_.widens_b());
    const bool reads_b = makes_panels && (gemm_.reads_b_in_place() || format_.widens_b());
    const std::int64_t strip_steps = divide_up(columns, width) * steps;
    prefetches_.spread_over(divide_up(rows, kTileRows) * strip_steps, reads_b ? strip_steps : 0);
    for_each_prologue(block, [&](const kernels::BlockKernel& kernel, const auto& part) {
      kernel.run(part, index_);
    });
    if (a_cursor_.moved()) stage_a();
    if (b_cursor_.moved()) stage_b();

    tile_.depth = steps;
    tile_.accumulates = product_.accumulate || block.k.begin > share_.k.begin;
    tile_.rounds = rounds() && ends_sums(block);
    const Place a = find_a(steps);
    const Place panels = find_panels(block, steps);
    const Place<std::byte> result{spares_result_ ? own(gemm_.waiting_) : c_, bytes_of(c_type_)};
    const Place sums = rounds() ? find_unrounded(block) : result;
    std::int64_t finished = 0;  // The rows that the epilogue has had.
    const auto start_strip = [&](std::int64_t row) {
      tile_.rows = std::min(kTileRows, rows - row);
      tile_.a = a.at(row);
      tile_.a_rows = a_.offsets + row;
      tile_.rounded_rows =
          spares_result_ ? &waiting_rows_[row - finished] : c_cursor_.rows().offsets + row;
      tile_.c_rows = rounds() ? &unrounded_rows_[row] : tile_.rounded_rows;
    };
    const auto start_panel = [&](std::int64_t column) {
      tile_.columns = std::min(width, columns - column);
      tile_.panel = panels.at(column);
      tile_.c = sums.at(column);
      tile_.rounded = result.at(column);
    };
    const auto run_tile = [&](std::int64_t row, std::int64_t column) {
      tile_.b = nullptr;
      if (row == 0 && makes_panels) make_panel(block, column);
      gemm_.tiles_.run(tile_, prefetches_);
    };

    if (blocking_.panel_outer) {
      for (std::int64_t column = 0; column < columns; column += width) {
        start_panel(column);
        for (std::int64_t row = 0; row < rows; row += kTileRows) {
          start_strip(row);
          run_tile(row, column);
        }
      }
      return finish(block, block.m);
    }
    for (std::int64_t row = 0; row < rows; row += kTileRows) {
      start_strip(row);
      for (std::int64_t column = 0; column < columns; column += width) {
        start_panel(column);
        run_tile(row, column);
      }
      const std::int64_t done = row + tile_.rows;
      if (done < rows && done - finished < gemm_.epilogue_rows_) continue;
      finish(block, {block.m.begin + std::exchange(finished, done), block.m.begin + done});
    }
  }

  void finish(const Block& block, Range rows) {
    if (epilogue_ == nullptr || !ends_sums(block)) return;
    const kernels::Rectangle part =
        product_.c.rectangle(product_.batch[block.batch.begin].c, rows, block.n);
    if (!spares_result_) return epilogue_->run(part, index_);
    epilogue_->run_on(shifted(own(gemm_.waiting_), -part.first * bytes_of(c_type_)), part, index_);
  }

  Place<const std::byte> find_a(std::int64_t steps) const {
    if (blocking_.packs_a) return {own(gemm_.strips_), steps * sum_bytes_};
    if (product_.a.transposed) return {a_.data + a_.offsets[0] * sum_bytes_, sum_bytes_};
    return {a_.data, 0};
  }

  Place<const std::byte> find_panels(const Block& block, std::int64_t steps) const {
    if (packed_ != nullptr && !format_.widens_b())
      return {packed_panel(block, block.k.begin, block.n.begin), gemm_.packed_offset(0, 0, 1)};
    // A panel that no later block or strip needs can take the place, in L1, of the one before it.
    const bool reuses_panel =
        blocking_.panel_outer ? block.m == share_.m : share_.m.size() <= kTileRows;
    return {own(gemm_.panels_), reuses_panel ? 0 : steps * sum_bytes_};
  }

  Place<std::byte> find_unrounded(const Block& block) const {
    if (gemm_.unrounded_.stride == 0) return {};
    const std::int64_t rows_above = block.m.begin - share_.m.begin;
    return {own(gemm_.unrounded_) + rows_above * blocking_.n * sum_bytes_, sum_bytes_};
  }

  // Packs the tile's panel, or has the tile do so as it reads B.
  void make_panel(const Block& block, std::int64_t column) {
    const std::int64_t bytes = bytes_of(format_.b);
    auto* panel = static_cast<std::byte*>(const_cast<void*>(tile_.panel));
    if (source_ != nullptr) {
      return source_->make(block.k, block.n.block(block.n.begin + column, tile_.columns), panel,
                           own(gemm_.source_scratch_));
    }
    if (packed_ != nullptr) {
      tile_.b = packed_panel(block, block.k.begin, block.n.begin + column);
      tile_.b_rows = panel_rows_.data();
      return;
    }
    const RowTable rows{b_.data + column * bytes, b_.offsets};
    if (gemm_.reads_b_in_place()) {
      tile_.b = rows.data;
      tile_.b_rows = rows.offsets;
      return;
    }
    if (format_.widens_b()) {
      tile_.b = panel = own(gemm_.narrow_panel_);
      tile_.b_rows = panel_rows_.data();
    }
    if (product_.b.transposed) {
      gemm_.packer_.from_columns(b_.data + b_.offsets[column] * bytes, product_.b.stride,
                                 tile_.columns, block.k.size(), panel);
    } else {
      gemm_.packer_.from_rows(rows, tile_.columns, block.k.size(), panel);
    }
  }

  const Gemm& gemm_;
  const Product& product_;
  Format format_;
  const Blocking& blocking_;
  std::int64_t index_;
  Block share_;
  void* workspace_;
  bool is_partial_;
  const kernels::BlockKernel* epilogue_;
  std::array<const kernels::BlockKernel*, 2> prologue_;
  bool spares_result_;
  const std::byte* packed_;
  const PanelSource* source_;
  Matrix dense_;
  std::byte* c_;
  DType c_type_;
  std::int64_t first_c_column_;

  // Those of a step of A, and of a step of a panel's column, are the same.
  std::int64_t sum_bytes_ = bytes_of(format_.sum);

  // The block in use, where tiles read it.
  RowTable a_{};
  RowTable b_{};
  TileOperands tile_{};

  Cursor a_cursor_;
  Cursor b_cursor_;
  Cursor c_cursor_;
  // The rows of what the worker has copied.
  BlockOffsets a_rows_;
  BlockOffsets b_rows_;
  BlockOffsets panel_rows_;
  BlockOffsets unrounded_rows_;
  BlockOffsets waiting_rows_;
  Prefetches prefetches_;
};

std::int64_t PanelSource::scratch_stride(std::int64_t depth) { return staging_stride(depth); }

Gemm::Gemm(const Product& product, int threads, KernelCache& cache)
    : product_(product),
      format_(*product.format),
      blocking_(choose_blocking(product, threads, cache.processor())),
      tiles_(cache, product.a.transposed, format_),
      packer_(format_, cache.processor()),
      epilogue_rows_(
          std::min(blocking_.m, round_up(divide_up(kEpilogueElements, blocking_.n), kTileRows))),
      support_(find_block_support()) {
  if (format_.widens_a()) widen_a_.emplace(format_, cache);
  if (blocking_.partial_results() > 1) add_parts_.emplace(format_.sum, product.result, cache);
  for (const Block& share : blocking_.shares) prepare_tiles(share);
  lay_out_workspace();
}

void Gemm::expect_any_size(const Product& product, KernelCache& cache) {
  const Format& format = *product.format;
  Tiles(cache, product.a.transposed, format).expect_any_size();
  if (format.widens_a()) RowWidener(format, cache);
  PartialSums(format.sum, product.result, cache);
}

void Gemm::prepare_tiles(const Block& share) const {
  const std::int64_t rows = share.m.size();
  // Blocks begin with whole panels, both at the start of a share and at that of a run.
  const std::int64_t run_length = product_.b.run_length(product_.n);
  for_each_piece(share.n, run_length, run_length, [&](std::int64_t /*run*/, Range columns) {
    tiles_.prepare(rows, columns.size());
    // A share's last strip may be the first of a piece.
    if (reads_b_in_place() || format_.widens_b())
      tiles_.prepare(blocking_.steals ? rows : std::min(rows, kTileRows), columns.size(),
                     /*reads_b=*/true);
  });
}

kernels::BlockSupport Gemm::find_block_support() const {
  const auto is_cut = [&](Range Block::* axis, std::int64_t size) {
    return (blocking_.shares[0].*axis).size() < size;
  };
  const bool sums = !product_.accumulate && blocking_.partial_results() == 1;
  return {
      .epilogue = !product_.accumulate,
      .summing_workers = sums ? std::ssize(blocking_.shares) : 0,
      .spares_result =
          sums && !blocking_.panel_outer && sums_in_one_go() &&
          product_.c.stride <= kMostWaitingBytes / epilogue_rows_ / bytes_of(product_.result),
      .prologue = {product_.owns(product_.a, &Batch::Offsets::a) && !is_cut(&Block::n, product_.n),
                   product_.owns(product_.b, &Batch::Offsets::b) && !product_.constant_b &&
                       !is_cut(&Block::m, product_.m)}};
}

void Gemm::lay_out_workspace() {
  const std::int64_t workers = std::ssize(blocking_.shares);
  const auto for_each_worker = [&](bool needed, std::int64_t elements, DType dtype) {
    return workspace_.add_bytes(needed ? elements * bytes_of(dtype) : 0, workers);
  };
  const std::int64_t m = blocking_.m;
  const std::int64_t n = blocking_.n;
  const std::int64_t k = blocking_.k;
  const Matrix& a = product_.a;
  taken_ = workspace_.add(blocking_.steals ? workers * kPiecesEach : 0);
  panels_ = for_each_worker(true, k * n, format_.panel);
  narrow_panel_ =
      for_each_worker(format_.widens_b() && product_.b.transposed, k * tiles_.width(), format_.b);
  source_scratch_ =
      for_each_worker(product_.has_panel_source,
                      staging_stride(k) * round_up(tiles_.width(), kLineFloats), format_.panel);
  strips_ = for_each_worker(blocking_.packs_a, k * m, format_.panel);
  const bool copies_a = a.unfolded || (!a.transposed && product_.k % format_.step != 0);
  if (copies_a || format_.widens_a()) {
    const std::int64_t stride = staging_stride(a.transposed ? m : k);
    const std::int64_t elements = stride * (a.transposed ? k : m);
    a_staging_ = {stride, for_each_worker(copies_a, elements, format_.a),
                  for_each_worker(format_.widens_a(), elements, format_.panel)};
  }
  if (product_.b.unfolded)
    b_staging_ = {staging_stride(n), for_each_worker(true, k * staging_stride(n), format_.b)};
  // Zeros to read, or room for results that nobody wants; never both.
  padding_ = for_each_worker(product_.has_patches(), std::max(k, n), format_.sum);
  if (add_parts_) {
    partial_results_ = workspace_.add_bytes(
        product_.batch.size() * product_.m * product_.n * bytes_of(format_.sum),
        blocking_.partial_results());
  }
  waiting_ =
      for_each_worker(support_.spares_result, epilogue_rows_ * product_.c.stride, product_.result);
  unrounded_ = for_each_worker(product_.result != format_.sum && !add_parts_ && !sums_in_one_go(),
                               blocking_.most_rows * n, format_.sum);
}

Range Gemm::block_of_n(Range share, std::int64_t first) const {
  return within_run(share.block(first, blocking_.n), product_.b.run_length(product_.n));
}

Range Gemm::block_of_k(Range share, std::int64_t first) const {
  return within_run(share.block(first, blocking_.k), product_.a.run_length(product_.k));
}

void Gemm::run(const kernels::ProductOperands& operands, std::int64_t tap,
               const PanelSource* source) const {
  void* workspace = operands.workspace;
  const std::int64_t workers = std::ssize(blocking_.shares);
  const auto& [epilogue, prologue] = operands.blocks;
  const bool has_sums = epilogue != nullptr && epilogue->has_sums;
  if (operands.packed != nullptr && blocking_.steals && !has_sums) {
    const auto run_piece = [&](std::int64_t worker, std::int64_t owner, std::int64_t index) {
      // Cutting a share changes no sum. Each piece reads the whole of A or of B, so the cut goes
      // across the larger. A prologue of A must meet each element once, so it needs a cut by rows.
      Block piece = blocking_.shares[owner];
      const bool by_rows = piece.m.size() >= piece.n.size() || prologue[0] != nullptr;
      Range& cut = by_rows ? piece.m : piece.n;
      cut = piece_of(cut, index, by_rows ? kTileRows : tiles_.width());
      if (!cut.empty()) Worker(*this, worker, piece, operands, tap, source, nullptr).run();
    };
    return run_stealing(workers, taken_.in(workspace), run_piece);
  }
  const std::int64_t segments = blocking_.segments;
  parallel_ranges(workers, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t worker = begin; worker < end; ++worker) {
      const std::int64_t first_part = worker / (workers / blocking_.k_parts) * segments;
      for (std::int64_t i = 0; i < segments; ++i) {
        Block segment = blocking_.shares[worker];
        segment.k = segment.k.part(i, segments, kLineFloats);
        std::byte* part =
            add_parts_ ? partial_results_.bytes_in(workspace, first_part + i) : nullptr;
        Worker(*this, worker, segment, operands, tap, source, part).run();
      }
    }
  });
  if (!add_parts_) return;
  add_parts_->finish({partial_results_.in(workspace), blocking_.partial_results(),
                      partial_results_.stride_bytes()},
                     product_, operands);
}

const kernels::Banded* Gemm::banded() const {
  // A band may begin with the short last strip. The tile that reads B as it is stored for such a
  // strip has been compiled only if the plan steals.
  const bool has_tiles = blocking_.steals || !(reads_b_in_place() || format_.widens_b());
  return has_tiles && product_.is_banded() && blocking_.partial_results() == 1 && sums_in_one_go()
             ? this
             : nullptr;
}

kernels::Banded::Form Gemm::form() const {
  return {.elements = product_.m * product_.n,
          .unit = kTileRows * product_.n,
          // B is fetched again for each band.
          .shortest = 8 * kTileRows * product_.n,
          .workers = std::ssize(blocking_.shares),
          .reads_bands = product_.reads_bands()};
}

void Gemm::run_band(const kernels::Arguments& arguments, kernels::Band result,
                    std::int64_t worker) const {
  const Block band{{0, 1}, product_.rows_of(result), {0, product_.n}, {0, product_.k}};
  Worker(*this, worker, band, product_operands(arguments), 0, nullptr, nullptr).run();
}

std::int64_t Gemm::packed_offset(std::int64_t index, std::int64_t k, std::int64_t column) const {
  const std::int64_t width = tiles_.width();
  const std::int64_t columns_before = index * round_up(product_.n, width) + column;
  return (columns_before * round_up(product_.k, format_.step) + k * width) * bytes_of(format_.b);
}

kernels::Packing Gemm::packing() const {
  if (!product_.constant_b) return {};
  const Batch distinct = product_.batch.distinct_b();
  std::string name = format_text("{} panels of {} from {} by {}, {} {} apart", format_.name,
                                 tiles_.width(), product_.k, product_.n,
                                 product_.b.transposed ? "columns" : "rows", product_.b.stride);
  for (const auto& [size, strides] : distinct.axes())
    name += format_text(", {} times {} apart", size, strides.b);
  return {name, static_cast<std::size_t>(packed_offset(distinct.size(), 0, 0))};
}

void Gemm::pack(const kernels::ProductOperands& operands) const {
  const Batch distinct = product_.batch.distinct_b();
  const Matrix& matrix = product_.b;
  const std::int64_t width = tiles_.width();
  const std::int64_t panels = divide_up(product_.n, width);
  parallel_ranges(distinct.size() * panels, [&](std::int64_t begin, std::int64_t end) {
    BlockOffsets offsets;
    space_evenly(offsets.data(), std::min(product_.k, kLongestBlock), matrix.stride);
    for (std::int64_t i = begin; i < end; ++i) {
      const Range columns = Range{0, product_.n}.block(i % panels * width, width);
      const std::int64_t origin = distinct[i / panels].b + columns.begin * matrix.column_step();
      for (std::int64_t k = 0; k < product_.k; k += kLongestBlock) {
        const std::int64_t depth = std::min(kLongestBlock, product_.k - k);
        const std::byte* from = static_cast<const std::byte*>(operands.b) +
                                (origin + k * matrix.row_step()) * bytes_of(format_.b);
        std::byte* panel =
            static_cast<std::byte*>(operands.out) + packed_offset(i / panels, k, columns.begin);
        if (matrix.transposed) {
          packer_.from_columns(from, matrix.stride, columns.size(), depth, panel);
        } else {
          packer_.from_rows({from, offsets.data()}, columns.size(), depth, panel);
        }
      }
    }
  });
}

}  // namespace weft::cpu
