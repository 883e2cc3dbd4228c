// Many rows times quantised weights, or times their transpose. It is the GEMM, whose panels are
// dequantised one at a time into the core's cache.
#pragma once

#include <string>

#include "jit/cpu/products/gemm.h"
#include "kernels/call.h"
#include "kernels/quantized.h"

namespace weft::cpu {

// What the GEMM is given.
Product product_of(const kernels::QuantizedProblem& problem, const Processor& processor);

class QuantizedGemm final : public kernels::Call {
 public:
  // As that of Gemm.
  static void expect_any_size(const kernels::QuantizedProblem& problem, KernelCache& cache);

  QuantizedGemm(const kernels::QuantizedProblem& problem, int threads, KernelCache& cache);

  std::string name() const override { return "generated quantised GEMM"; }
  std::size_t workspace_bytes() const override { return gemm_.workspace_bytes(); }
  kernels::BlockSupport block_support() const override { return {.epilogue = true}; }
  void run(const kernels::Arguments& arguments) const override;

 private:
  class Panels;

  kernels::QuantizedProblem problem_;
  Product product_;
  Gemm gemm_;
  PanelPacker packer_;
  std::int64_t lanes_;
  std::int64_t width_;
  KernelFunction dequantize_;
};

}  // namespace weft::cpu
