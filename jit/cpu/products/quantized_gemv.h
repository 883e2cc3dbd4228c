// A few rows times quantised weights, which go from memory to the registers once. Each lane sums
// for a column of the result, so nothing is added across lanes.
#pragma once

#include <cstdint>
#include <string>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/blocks.h"
#include "kernels/call.h"
#include "kernels/quantized.h"

namespace weft::cpu {

class QuantizedGemv final : public kernels::Call {
 public:
  // Whether it can compute the product, and is faster than making panels for the GEMM.
  static bool suits(const kernels::QuantizedProblem& problem, const Processor& processor);
  // As that of Gemm.
  static void expect_any_size(const kernels::QuantizedProblem& problem, KernelCache& cache);

  QuantizedGemv(const kernels::QuantizedProblem& problem, int threads, KernelCache& cache);

  std::string name() const override { return "generated quantised GEMV"; }
  std::size_t workspace_bytes() const override { return workspace_.bytes(); }
  kernels::BlockSupport block_support() const override { return {.epilogue = true}; }
  void run(const kernels::Arguments& arguments) const override;

 private:
  void multiply(const kernels::Arguments& arguments, const std::byte* input, Range columns) const;

  kernels::QuantizedProblem problem_;
  std::int64_t lanes_;
  std::int64_t padded_depth_;
  std::int64_t staged_row_bytes_;
  std::int64_t rows_at_once_;
  RoutineFamily& kernels_;
  KernelFunction stage_;
  // Workers share the columns in units of this many.
  std::int64_t unit_;
  std::int64_t workers_;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region taken_;
  WorkspaceLayout::Region staged_;  // The input as kernels read it, with zeros to complete a group.
};

}  // namespace weft::cpu
