#include "jit/cpu/attention/query_block.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "jit/cpu/products/format.h"

namespace weft::cpu {
namespace {

// How many of `count` entries there are up to the last that is not `hiding`.
template <typename Bits>
std::int64_t up_to_last_open(const void* first, std::int64_t count, Bits hiding) {
  constexpr std::int64_t kAtOnce = 64 / sizeof(Bits);
  const auto* entries = static_cast<const Bits*>(first);
  for (; count >= kAtOnce && entries[count - 1] == hiding; count -= kAtOnce) {
    Bits differences = 0;
    for (std::int64_t i = 0; i < kAtOnce; ++i) differences |= entries[count - kAtOnce + i] ^ hiding;
    if (differences != 0) break;
  }
  while (count > 0 && entries[count - 1] == hiding) --count;
  return count;
}

std::int64_t up_to_last_open(DType dtype, const void* first, std::int64_t count) {
  constexpr auto kFloat = std::bit_cast<std::uint32_t>(-std::numeric_limits<float>::infinity());
  constexpr auto kDouble = std::bit_cast<std::uint64_t>(-std::numeric_limits<double>::infinity());
  switch (dtype) {
    case DType::Bool: return up_to_last_open<std::uint8_t>(first, count, 0);
    case DType::Float16: return up_to_last_open<Half>(first, count, 0xFC00);
    case DType::BFloat16: return up_to_last_open<Half>(first, count, kFloat >> 16);
    case DType::Float32: return up_to_last_open(first, count, kFloat);
    default: return up_to_last_open(first, count, kDouble);
  }
}

}  // namespace

std::int64_t offset_of_key(const kernels::AttentionProblem::Tensor& tensor, std::int64_t head,
                           std::int64_t key) {
  const Dims& strides = tensor.strides;
  const std::int64_t heads = tensor.shape[1];
  return (head / heads * strides[0] + head % heads * strides[1] + key * strides[2]) *
         bytes_of(tensor.dtype);
}

void fetch_keys(const kernels::AttentionProblem::Tensor& tensor, const void* data,
                std::int64_t head, Range keys, Prefetches& prefetches) {
  const std::int64_t row_bytes = tensor.shape[3] * bytes_of(tensor.dtype);
  const std::int64_t stride = tensor.strides[2] * bytes_of(tensor.dtype);
  const std::byte* first =
      static_cast<const std::byte*>(data) + offset_of_key(tensor, head, keys.begin);
  if (stride == row_bytes) return prefetches.add(first, keys.size() * row_bytes);
  for (std::int64_t key = 0; key < keys.size(); ++key)
    prefetches.add(first + key * stride, row_bytes);
}

void fetch_queries(const kernels::AttentionProblem& problem,
                   const kernels::AttentionProblem::Tensor& tensor, const void* data,
                   std::int64_t head, Range rows, Prefetches& prefetches) {
  const std::int64_t group = problem.group();
  const Range positions{rows.begin / group, divide_up(rows.end, group)};
  for (std::int64_t member = 0; member < group; ++member)
    fetch_keys(tensor, data, head * group + member, positions, prefetches);
}

std::int64_t causal_reach(const kernels::AttentionProblem& problem, std::int64_t end_row) {
  return problem.is_causal ? std::min(problem.keys(), divide_up(end_row, problem.group()))
                           : problem.keys();
}

double count_scores(const kernels::AttentionProblem& problem) {
  const std::int64_t rows = round_up(rows_of_head(problem), kTileRows);
  return static_cast<double>(count_key_heads(problem) * rows) *
         static_cast<double>(causal_reach(problem, divide_up(rows, std::int64_t{2})));
}

void QueryBlock::select(std::int64_t head, Range rows) {
  head_ = head;
  rows_ = rows;
  find_rows(Dims{0, 0, 1}, reaches_);
  for (std::int64_t row = 0; row < padded_rows(); ++row)
    reaches_[row] = problem_.is_causal ? reaches_[row] + 1 : problem_.keys();
  if (problem_.mask) find_rows(*problem_.mask, mask_rows_);
  if (problem_.dropout) {
    const std::int64_t of_head = problem_.queries() * problem_.keys();
    find_rows(Dims{problem_.heads() * of_head, of_head, problem_.keys()}, first_scores_);
  }
}

const std::int64_t* QueryBlock::find_rows(const Dims& strides, Table& table) const {
  const std::int64_t group = problem_.group();
  const std::int64_t head_stride = strides[1];
  const std::int64_t position_stride = strides[2];
  std::int64_t member = rows_.begin % group;
  std::int64_t position = head_ / problem_.key_heads() * strides[0] +
                          head_ % problem_.key_heads() * group * head_stride +
                          rows_.begin / group * position_stride;
  for (std::int64_t row = 0; row < rows(); ++row) {
    table[row] = position + member * head_stride;
    if (++member < group) continue;
    member = 0;
    position += position_stride;
  }
  std::fill(table.begin() + rows(), table.begin() + padded_rows(), table[rows() - 1]);
  return table.data();
}

std::int64_t QueryBlock::keys_seen(std::int64_t row, Range keys) const {
  const std::int64_t reach =
      std::clamp(reaches_[row + kTileRows - 1], keys.begin, keys.end) - keys.begin;
  if (!problem_.mask || problem_.mask->strides.back() == 0) return reach;
  const DType dtype = problem_.mask->dtype;
  const auto* mask = static_cast<const std::byte*>(arguments_.operands[problem_.mask->position]);
  std::int64_t seen = 0;
  // The last row usually sees furthest, and each other one is searched only beyond that.
  for (std::int64_t i = row + kTileRows; i-- > row && seen < reach;) {
    if (i + 1 < row + kTileRows && mask_rows_[i] == mask_rows_[i + 1]) continue;
    const std::int64_t first = mask_rows_[i] + keys.begin + seen;
    seen += up_to_last_open(dtype, mask + first * bytes_of(dtype), reach - seen);
  }
  return seen;
}

ScoreRows QueryBlock::score_rows(std::int64_t row, std::int64_t first_key, std::int64_t keys,
                                 std::int64_t padded, const void* products,
                                 std::int64_t stride) const {
  return {.products = products,
          .stride = stride,
          .scale = arguments_.operands[problem_.scale.position],
          .mask = problem_.mask ? arguments_.operands[problem_.mask->position] : nullptr,
          .mask_rows = &mask_rows_[row],
          .reaches = &reaches_[row],
          .dropout_p = dropout_p(),
          .seed = dropout_number<std::int64_t>(1),
          .offset = dropout_number<std::int64_t>(2),
          .first_scores = &first_scores_[row],
          .first_key = first_key,
          .keys = keys,
          .padded = padded};
}

}  // namespace weft::cpu
