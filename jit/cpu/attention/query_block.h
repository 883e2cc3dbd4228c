// The queries that share one head of keys, as the rows of one matrix.
//
// They are in the order of their positions, with a row for each head of the group at each. So one
// decoded token of a group is a single strip, and a causal strip still sees few keys.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "jit/cpu/attention/row_routines.h"
#include "jit/cpu/products/blocks.h"
#include "jit/cpu/products/matrix.h"
#include "jit/cpu/products/tile.h"
#include "kernels/attention.h"
#include "kernels/call.h"

namespace weft::cpu {

// Heads of keys are numbered through the batch.
inline std::int64_t count_key_heads(const kernels::AttentionProblem& problem) {
  return problem.batch() * problem.key_heads();
}
inline std::int64_t rows_of_head(const kernels::AttentionProblem& problem) {
  return problem.queries() * problem.group();
}

// Where a head's `key` starts, in a tensor that is laid out by keys. In bytes.
std::int64_t offset_of_key(const kernels::AttentionProblem::Tensor& tensor, std::int64_t head,
                           std::int64_t key);

// Adds some of a head's rows to `prefetches`. `data` is the tensor's.
void fetch_keys(const kernels::AttentionProblem::Tensor& tensor, const void* data,
                std::int64_t head, Range keys, Prefetches& prefetches);
void fetch_queries(const kernels::AttentionProblem& problem,
                   const kernels::AttentionProblem::Tensor& tensor, const void* data,
                   std::int64_t head, Range rows, Prefetches& prefetches);

// How many keys there are up to the last that the rows before `end_row` may see.
std::int64_t causal_reach(const kernels::AttentionProblem& problem, std::int64_t end_row);

// The multiply-adds of one product over all scores, for each feature.
double count_scores(const kernels::AttentionProblem& problem);

// Offsets of evenly spaced rows.
template <std::size_t Rows>
std::array<std::int64_t, Rows> spaced_rows(std::int64_t stride) {
  std::array<std::int64_t, Rows> rows;
  for (std::size_t row = 0; row < Rows; ++row) rows[row] = static_cast<std::int64_t>(row) * stride;
  return rows;
}

// Some consecutive rows of one head. Copies of the last one complete its strip.
class QueryBlock {
 public:
  static constexpr std::int64_t kMostRows = 384;
  using Table = std::array<std::int64_t, kMostRows>;

  QueryBlock(const kernels::AttentionProblem& problem, const kernels::Arguments& arguments)
      : problem_(problem), arguments_(arguments) {}

  void select(std::int64_t head, Range rows);

  std::int64_t rows() const { return rows_.size(); }
  std::int64_t padded_rows() const { return round_up(rows(), kTileRows); }

  // Writes where each row starts in a tensor that is laid out by queries, in elements.
  const std::int64_t* find_rows(const kernels::AttentionProblem::Tensor& tensor,
                                Table& table) const {
    return find_rows(tensor.strides, table);
  }
  // The same for an operand.
  RowTable rows_of(const kernels::AttentionProblem::Tensor& operand, Table& table) const {
    return {static_cast<const std::byte*>(arguments_.operands[operand.position]),
            find_rows(operand, table)};
  }

  // How many of `keys` there are up to the last that a row of the strip from `row` on sees.
  std::int64_t keys_seen(std::int64_t row, Range keys) const;

  // For that strip, and `keys` from `first_key` on.
  ScoreRows score_rows(std::int64_t row, std::int64_t first_key, std::int64_t keys,
                       std::int64_t padded, const void* products, std::int64_t stride) const;

  const double* dropout_p() const { return dropout_number<double>(0); }

 private:
  const std::int64_t* find_rows(const Dims& strides, Table& table) const;

  template <typename Number>
  const Number* dropout_number(std::size_t index) const {
    if (!problem_.dropout) return nullptr;
    return static_cast<const Number*>(arguments_.operands[*problem_.dropout + index]);
  }

  const kernels::AttentionProblem& problem_;
  const kernels::Arguments& arguments_;
  std::int64_t head_ = 0;
  Range rows_;
  Table reaches_;
  Table mask_rows_;
  Table first_scores_;
};

}  // namespace weft::cpu
