// A matrix times a few vectors, as dot products along the matrix's rows. It reads the matrix once,
// as it lies, where the GEMM would transpose it or leave most lanes empty.
#pragma once

#include <cstdint>
#include <string>

#include "jit/cpu/products/packing.h"
#include "jit/cpu/products/partial_sums.h"

namespace weft::cpu {

class Gemv final : public kernels::ProductCall {
 public:
  enum class Vectors : std::uint8_t {
    RowsOfA,     // The matrix is B, which is transposed.
    ColumnsOfB,  // The matrix is A, which is not.
  };

  // Whether it can compute the product that way, and is faster than tiles that pack as they go.
  // That never depends on the number of the matrix's rows.
  static bool suits(const Product& product, Vectors vectors, const Processor& processor);
  // As that of Gemm.
  static void expect_any_size(const Product& product, KernelCache& cache);

  Gemv(const Product& product, Vectors vectors, int threads, KernelCache& cache);

  std::string name() const override { return "generated GEMV"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  kernels::BlockSupport block_support() const override { return {.epilogue = true}; }
  void run(const kernels::ProductOperands& operands) const override;

 private:
  class Worker;

  // One operand, as `count` rows of k elements.
  struct Rows {
    std::int64_t count;
    std::int64_t stride;
    std::int64_t element_stride;
    std::int64_t element_bytes;
  };

  std::size_t variant(std::int64_t vectors) const;

  Product product_;
  bool matrix_is_a_;
  Rows matrix_;
  Rows vectors_;
  std::int64_t vectors_at_once_;
  RoutineFamily& kernels_;
  Transpose transpose_;
  PartialSums add_parts_;
  // Workers share the matrices' rows in units of this many, and the sums if those are too few.
  std::int64_t unit_;
  std::int64_t units_;
  std::int64_t rows_at_once_;
  std::int64_t row_parts_;
  std::int64_t k_parts_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region taken_;
  WorkspaceLayout::Region gathered_;  // Vectors whose elements were not consecutive.
  WorkspaceLayout::Region sums_;      // In float64: a worker's rows, or all of one part of k.
};

}  // namespace weft::cpu
