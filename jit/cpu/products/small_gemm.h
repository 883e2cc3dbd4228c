// Products too small to repay blocking and packing. Tiles read the operands where they lie, and one
// call of a tile repeats along the batch, or down a tall matrix.
#pragma once

#include <cstdint>
#include <string>

#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {

class SmallGemm final : public kernels::ProductCall {
 public:
  // With a B of so few elements, A may have any number of rows.
  static constexpr std::int64_t kSmallB = 1024;

  // Whether it can compute the product, and is the fastest way to.
  static bool suits(const Product& product);

  SmallGemm(const Product& product, int threads, KernelCache& cache);

  std::string name() const override { return "generated GEMM"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  std::int32_t epilogue_lanes() const override { return lanes_; }
  void run(const kernels::ProductOperands& operands) const override;

 private:
  class Worker;

  Product product_;
  Tiles tiles_;
  Transpose transpose_b_;
  std::int32_t lanes_;
  std::int64_t strip_rows_;
  // Workers share items, which are whole products if tiles repeat along the batch's innermost axis,
  // and otherwise strips of rows.
  bool along_batch_;
  std::int64_t items_;
  std::int64_t items_at_once_;
  std::int64_t workers_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region transposed_;
};

}  // namespace weft::cpu
