// The generated code between attention's products. Each task of a routine takes one query's row.
// A routine takes one of these structs as its arguments, so each field is one word.
#pragma once

#include <cstdint>

#include "jit/cpu/kernel_cache.h"
#include "jit/cpu/products/format.h"
#include "kernels/attention.h"

namespace weft::cpu {

// How the products of some queries with a block of keys become scores.
struct ScoreRows {
  const void* products;
  std::int64_t stride;  // From row to row, here and in all else that has an element for each score.
  const void* scale;
  const void* mask;
  const std::int64_t* mask_rows;
  const std::int64_t* reaches;  // How many keys of all each row may see.
  const double* dropout_p;
  const std::int64_t* seed;
  const std::int64_t* offset;
  const std::int64_t* first_scores;  // Each row's place among all scores, which numbers its draws.
  std::int64_t first_key;
  std::int64_t keys;    // No row sees more of the block.
  std::int64_t padded;  // Results are written, as zeros, at least this far.
};

// What a softmax has gathered from the keys so far. Rows lie one after another.
struct RunningRows {
  void* peaks;
  void* totals;          // A vector of partial sums for each row.
  void* outputs;         // Not yet divided by the totals.
  std::int64_t columns;  // Of those, a multiple of the lanes.
};

// Writes the weights for the next product, and scales what is running to a new peak.
struct WeighRows {
  ScoreRows scores;
  RunningRows running;
  void* weights;
};

// Adds what ran over other keys.
struct MergeRows {
  RunningRows into;
  RunningRows other;
};

// One of attention's tensors, and where each row starts in it.
struct TensorRows {
  const void* data;
  const std::int64_t* rows;
};

struct FinishRows {
  RunningRows running;
  const double* dropout_p;
  std::int64_t columns;
  TensorRows output;
  TensorRows remainder;
  TensorRows logsumexp;
  TensorRows peak;
};

// The output times its gradient, which is the mean of the weights' gradients under the weights.
struct MeanRows {
  TensorRows output;
  TensorRows remainder;
  TensorRows gradient;
  std::int64_t columns;
  void* means;
};

// Writes the weights again, and the products' gradients.
struct UnweighRows {
  ScoreRows scores;
  TensorRows logsumexp;
  TensorRows peak;
  const void* means;
  const void* of_weights;
  void* weights;
  void* of_products;
};

// Converts sums to the problem's dtype.
struct StoreRows {
  const void* from;
  std::int64_t from_stride;
  std::int64_t columns;
  void* to;
  std::int64_t to_stride;
};

template <typename Arguments>
class RowRoutine {
 public:
  RowRoutine(const kernels::AttentionProblem& problem, const Format& format, KernelCache& cache);

  void operator()(const Arguments& arguments, std::int64_t rows) const {
    function_(reinterpret_cast<const std::uint64_t*>(&arguments), 0,
              static_cast<std::int32_t>(rows));
  }

 private:
  KernelFunction function_;
};

}  // namespace weft::cpu
