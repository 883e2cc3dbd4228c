// Attention's products, each of kTileRows rows with panels that a worker has packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/blocks.h"
#include "jit/cpu/products/format.h"
#include "jit/cpu/products/matrix.h"
#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/tile.h"
#include "kernels/attention.h"

namespace weft::cpu {

// The right operand of a product: a panel for each StripProducts::width() columns.
struct Panels {
  std::byte* first;
  std::int64_t bytes_apart;
};

// What a product's sums are added to, or replace.
struct StripSums {
  void* data;
  const std::int64_t* rows;
  bool accumulates = false;
  // If set, the sums go there instead, in the problem's half type.
  void* rounded = nullptr;
  const std::int64_t* rounded_rows = nullptr;
};

class StripProducts {
 public:
  StripProducts(const kernels::AttentionProblem& problem, KernelCache& cache);

  const Format& format() const { return format_; }
  std::int64_t width() const { return tiles_.width(); }
  std::int64_t in_whole_vectors(std::int64_t count) const { return round_up(count, lanes_); }
  std::int64_t panel_element_bytes() const { return bytes_of(format_.panel); }
  std::int64_t sum_bytes() const { return bytes_of(format_.sum); }

  // Compiles what a product with that many columns takes.
  void prepare(std::int64_t columns, bool a_transposed = false) const;

  // Of one panel, and of all that hold `columns`.
  std::int64_t panel_bytes(std::int64_t depth) const {
    return round_up(depth, std::int64_t{format_.step}) * width() * panel_element_bytes();
  }
  std::int64_t packed_bytes(std::int64_t depth, std::int64_t columns) const {
    return panel_bytes(depth) * divide_up(columns, width());
  }
  // The room that rows of the problem's dtype need to become a left operand. Usually none.
  std::int64_t staging_bytes(std::int64_t rows, std::int64_t columns) const {
    return format_.widens_a() ? rows * in_whole_vectors(columns) * panel_element_bytes() : 0;
  }

  // `from` as a left operand: itself, or a copy in `staging`, whose rows `table` gets.
  RowTable stage(RowTable from, std::int64_t rows, std::int64_t columns, std::byte* staging,
                 std::int64_t* table) const;
  // Makes `from` a right operand, with a step of the depth for each row.
  void pack(RowTable from, std::int64_t rows, std::int64_t columns, Panels to) const;
  // The same for its transpose. Its rows are evenly spaced. `staging` has room for width() of them.
  void pack_transposed(RowTable from, std::int64_t rows, std::int64_t columns, std::byte* staging,
                       Panels to) const;

 private:
  friend class StripMultiplier;

  const Format& format_;
  std::int64_t lanes_;
  Tiles tiles_;
  Tiles transposing_tiles_;
  PanelPacker packer_;
  std::optional<RowWidener> copy_rows_;  // Unless the format is one of pairs.
};

// One worker's products.
class StripMultiplier {
 public:
  explicit StripMultiplier(const StripProducts& products) : products_(products) { stop_fetching(); }

  void multiply(RowTable a, Panels b, std::int64_t depth, std::int64_t columns,
                const StripSums& sums) {
    tile_.a = a.data;
    tile_.a_rows = a.offsets;
    run(products_.tiles_, b, depth, columns, sums);
  }
  // `a` has a step of the depth every `stride` elements.
  void multiply_transposed(const std::byte* a, std::int64_t stride, Panels b, std::int64_t depth,
                           std::int64_t columns, const StripSums& sums) {
    tile_.a = a;
    tile_.a_stride = stride;
    run(products_.transposing_tiles_, b, depth, columns, sums);
  }

  // `list(prefetches)` names memory to fetch during the next `multiply_adds` of each row of a
  // strip.
  void fetch_during(std::int64_t multiply_adds, const auto& list) {
    prefetches_.clear();
    list(prefetches_);
    steps_left_ = multiply_adds / (products_.width() * products_.format().step) + 1;
    prefetches_.spread_over(steps_left_);
  }

 private:
  void run(const Tiles& tiles, Panels b, std::int64_t depth, std::int64_t columns,
           const StripSums& sums);
  void stop_fetching();

  const StripProducts& products_;
  // Kept from tile to tile: making one anew takes a tenth of the backward pass.
  TileOperands tile_{.rows = kTileRows};
  Prefetches prefetches_;
  std::int64_t steps_left_ = 0;
};

}  // namespace weft::cpu
