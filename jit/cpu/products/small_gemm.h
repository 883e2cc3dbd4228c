// Products too small to repay blocking and packing. Tiles read the operands where they lie, and one
// call of a tile repeats along the batch, or down a tall matrix.
#pragma once

#include <cstdint>
#include <string>

#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {

class SmallGemm final : public kernels::ProductCall, private kernels::Banded {
 public:
  // With a B of so few elements, A may have any number of rows.
  static constexpr std::int64_t kSmallB = 1024;

  // Whether it can compute the product, and is the fastest way to.
  static bool suits(const Product& product);

  SmallGemm(const Product& product, int threads, KernelCache& cache);

  std::string name() const override { return "generated GEMM"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  kernels::BlockSupport block_support() const override;
  const Banded* banded() const override;
  void run(const kernels::ProductOperands& operands) const override;

 private:
  class Worker;

  Form form() const override;
  kernels::Band operand_band(kernels::Band result) const override {
    return product_.band_of_a(result);
  }
  void run_band(const kernels::Arguments& arguments, kernels::Band result,
                std::int64_t worker) const override;

  Product product_;
  Tiles tiles_;
  Transpose transpose_b_;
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
