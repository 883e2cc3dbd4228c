// How the GEMM shares a product among threads, and cuts each share into blocks for the caches.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/cpu/products/product.h"

namespace weft::cpu {

// A part of a batch of products.
struct Block {
  Range batch;
  Range m;
  Range n;
  Range k;
};

struct Blocking {
  // One for each worker. Those with the same part of k are together.
  std::vector<Block> shares;
  // With packed weights, a worker that finishes early takes pieces of the others' shares.
  bool steals = false;
  std::int64_t k_parts = 1;
  // A long share of k is summed in this many segments, each from 0.
  std::int64_t segments = 1;
  std::int64_t most_rows = 0;  // Of any share.

  // The sizes of a block.
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool panel_outer = false;  // Within a block, tiles go down a panel instead of along a strip.
  bool packs_a = false;      // A transposed A is copied into strips.

  // If there are several, they are added up at the end.
  std::int64_t partial_results() const { return k_parts * segments; }
};

Blocking choose_blocking(const Product& product, int threads, const Processor& processor);

}  // namespace weft::cpu
