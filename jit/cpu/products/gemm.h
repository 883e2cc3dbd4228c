// A float32 or bfloat16 matrix product on operands as they lie: blocked for the caches, shared
// among threads, and computed by generated tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/cpu/products/matrix.h"
#include "jit/cpu/products/tile.h"

namespace weft::cpu {

// c[m, n] (+)= a[m, k] x b[k, n]. Patches are never transposed, and neither is `c`. When `c` is
// patches, it is one tap of them.
struct Product {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;
  bool accumulate = false;
  // In bfloat16, `c` is dense and does not accumulate, and k is even in every run of a row.
  DType dtype = DType::Float32;
  // The product is blocked for `b` being packed beforehand. It is not patches then.
  bool steady_b = false;
  bool wide_c = false;  // `c` is float32, whatever `dtype` is.
};

class Gemm {
 public:
  // The order of the sums, and so the result, depends on `threads` but not on who runs it.
  Gemm(const Product& product, int threads, KernelCache& cache);

  std::size_t workspace_bytes() const { return workspace_.bytes(); }
  // An epilogue needs `c` to be dense.
  void run(const kernels::LibraryOperands& operands) const;

  // All of `b` as panels, one after another, each of the whole depth.
  kernels::Packing packing() const;
  void pack(const void* b, float* panels) const;

 private:
  template <typename Element>
  class Worker;

  struct Block {
    Range m;
    Range n;
    Range k;
  };

  template <typename Element>
  void run_as(const kernels::LibraryOperands& operands) const;
  template <typename Element>
  void pack_as(const Element* b, float* panels) const;
  // Where the panel that starts at `column` has row `k`, in the packing.
  std::int64_t packed_offset(std::int64_t k, std::int64_t column) const {
    return column * divide_up(product_.k, pair()) + k / pair() * tiles_.width();
  }
  // How much of k a tile takes in one step.
  std::int64_t pair() const { return product_.dtype == DType::BFloat16 ? 2 : 1; }
  void share_out(int threads);
  void cut_pieces();
  void choose_blocks(const Processor& processor);
  Range block_of_n(Range share, std::int64_t first) const;
  Range block_of_k(Range share, std::int64_t first) const;

  Product product_;
  Tiles tiles_;
  // One for each worker. Those with the same part of k are together, and all parts but the first
  // go to `partial_sums_`.
  std::vector<Block> shares_;
  std::vector<Block> pieces_;  // The shares, cut for workers to take from each other; or none.
  std::int64_t k_parts_ = 1;
  std::int64_t block_m_ = 0;
  std::int64_t block_n_ = 0;
  std::int64_t block_k_ = 0;
  bool panel_outer_ = false;  // Within a block, tiles go down a panel instead of along a strip.
  bool packs_a_ = false;

  WorkspaceLayout workspace_;
  WorkspaceLayout::Region taken_;
  WorkspaceLayout::Region panels_;
  WorkspaceLayout::Region strips_;
  WorkspaceLayout::Region padding_;
  WorkspaceLayout::Region partial_sums_;
  WorkspaceLayout::Region unrounded_;  // Takes the place of `c` until the sums are whole.
};

}  // namespace weft::cpu
