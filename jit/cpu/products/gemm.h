// The general algorithm for a Product: blocked for the caches, shared among threads, and computed
// by generated tiles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "jit/cpu/products/blocking.h"
#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/partial_sums.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {

// Makes the panels of a B that is stored in a form of its own. A range of k starts at a multiple of
// 16, and one of columns where a panel does.
class PanelSource {
 public:
  // Writes one panel, with zeros to complete a last vector and a last step. It may write on to a
  // depth that is a multiple of 16. `scratch` has room for the panel's transpose, of at least 16
  // rows.
  virtual void make(Range k, Range columns, std::byte* panel, std::byte* scratch) const = 0;
  // Lists the memory that these panels are made from.
  virtual void look_ahead(Range k, Range columns, Prefetches& prefetches) const = 0;

  // In elements, between the rows of `scratch`.
  static std::int64_t scratch_stride(std::int64_t depth);

 protected:
  ~PanelSource() = default;
};

class Gemm final : public kernels::ProductCall, private kernels::Banded {
 public:
  // The order of the sums, and so the result, depends on `threads` but not on who runs it.
  Gemm(const Product& product, int threads, KernelCache& cache);

  // Readies the routines that products like this one need at other sizes. See RoutineFamily.
  static void expect_any_size(const Product& product, KernelCache& cache);

  std::string name() const override { return "generated GEMM"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  kernels::BlockSupport block_support() const override { return support_; }
  const Banded* banded() const override;
  void run(const kernels::ProductOperands& operands) const override { run_on_tap(operands, 0); }
  // When `c` is patches, the product goes to this tap of them.
  void run_on_tap(const kernels::ProductOperands& operands, std::int64_t tap) const {
    run(operands, tap, nullptr);
  }
  // For a product that has a panel source.
  void run_with(const PanelSource& source, const kernels::ProductOperands& operands) const {
    run(operands, 0, &source);
  }

  // Each B as panels, one after another, each of the whole depth.
  kernels::Packing packing() const override;
  void pack(const kernels::ProductOperands& operands) const override;

 private:
  class Worker;

  // Where a worker copies its blocks of one operand to, in rows `stride` elements apart.
  struct Staging {
    std::int64_t stride = 0;
    WorkspaceLayout::Region copied;
    WorkspaceLayout::Region widened;
  };

  void run(const kernels::ProductOperands& operands, std::int64_t tap,
           const PanelSource* source) const;
  Form form() const override;
  kernels::Band operand_band(kernels::Band result) const override {
    return product_.band_of_a(result);
  }
  void run_band(const kernels::Arguments& arguments, kernels::Band result,
                std::int64_t worker) const override;

  void prepare_tiles(const Block& share) const;
  bool sums_in_one_go() const { return block_of_k({0, product_.k}, 0).end == product_.k; }
  kernels::BlockSupport find_block_support() const;
  void lay_out_workspace();
  Range block_of_n(Range share, std::int64_t first) const;
  Range block_of_k(Range share, std::int64_t first) const;
  // In bytes: where the panel that starts at `column` has row `k`, in the packing of a distinct B.
  std::int64_t packed_offset(std::int64_t index, std::int64_t k, std::int64_t column) const;
  // Whether tiles can read B as it lies. Otherwise a PanelPacker goes first.
  bool reads_b_in_place() const { return !product_.b.transposed && format_.step == 1; }

  Product product_;
  const Format& format_;
  Blocking blocking_;
  Tiles tiles_;
  PanelPacker packer_;
  std::optional<RowWidener> widen_a_;
  std::optional<PartialSums> add_parts_;
  std::int64_t epilogue_rows_;  // It runs on this many at once.
  kernels::BlockSupport support_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region taken_;
  WorkspaceLayout::Region panels_;
  WorkspaceLayout::Region narrow_panel_;  // One of a transposed B, before a tile widens it.
  WorkspaceLayout::Region source_scratch_;
  WorkspaceLayout::Region strips_;
  Staging a_staging_;
  Staging b_staging_;
  WorkspaceLayout::Region padding_;
  WorkspaceLayout::Region partial_results_;
  // The sums of a share's rows in one block of columns, until they are whole and can be rounded.
  WorkspaceLayout::Region unrounded_;
  // In place of a result that the epilogue consumes: the rows that are waiting for it.
  WorkspaceLayout::Region waiting_;
};

}  // namespace weft::cpu
