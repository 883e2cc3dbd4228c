// The last step of a product whose sums were made in parts, or in a wider type than its result's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/product.h"

namespace weft::cpu {

// Adds arrays in their order, in float64, and rounds the totals.
class PartialSums {
 public:
  // `count` arrays, `stride` bytes apart.
  struct Parts {
    const void* first;
    std::int64_t count = 1;
    std::int64_t stride = 0;
  };

  PartialSums(DType part, DType result, KernelCache& cache);

  // On the calling thread.
  void add(const Parts& parts, std::int64_t elements, void* to) const;
  // On all threads.
  void add_in_parallel(const Parts& parts, std::int64_t elements, void* to) const;
  // Likewise, from dense parts to the product's `c`. It runs the epilogue too.
  void finish(const Parts& parts, const Product& product,
              const kernels::ProductOperands& operands) const;

 private:
  // From element `first` of the parts.
  Parts from(Parts parts, std::int64_t first) const;

  std::int64_t part_bytes_;
  std::int64_t result_bytes_;
  KernelFunction function_;
};

}  // namespace weft::cpu
