// What a GPU's calls take, whether or not there is a GPU to plan their calls with.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/attention.h"
#include "kernels/product_kinds.h"
#include "runtime/memory/memory.h"

namespace weft::kernels {

// Both take weights as they lie.
inline CallKind gpu_matmul_kind(ProductCandidates<MatmulProblem> candidates) {
  CallKind kind = matmul_kind(std::move(candidates));
  for (Storage* storage : {&kind.operands, &kind.results}) {
    storage->flat_batch = true;
    storage->alignment = kBufferAlignment;  // What the heuristics assume by default.
  }
  // cuBLASLt does not say what its activations make of a NaN.
  kind.tail = {.bias = true};
  kind.weights = nullptr;
  return kind;
}

inline CallKind gpu_convolution_kind(ConvolutionKind direction,
                                     ProductCandidates<ConvolutionProblem> candidates) {
  CallKind kind = convolution_kind(direction, std::move(candidates));
  if (direction == ConvolutionKind::Forward)
    kind.tail = {.bias = true, .residual = true, .relu = true};
  kind.weights = nullptr;
  return kind;
}

// Of the first element of each of attention's operands, in bytes: the widest load's.
inline constexpr std::int64_t kAttentionAlignment = 16;

inline CallKind gpu_attention_kind(
    AttentionDirection direction,
    std::function<std::vector<Candidate>(const AttentionProblem&, bool tune)> candidates) {
  CallKind kind = attention_kind(direction, std::move(candidates));
  kind.operands.alignment = kAttentionAlignment;
  kind.operands.moving_start = true;  // Slices of a projection or of a cache are read in place.
  return kind;
}

// For an op on the lines along dimension 1 of [outer, length, inner], with any strides.
//
//   ranked_indices                          see tracer/ops/sorting.h
//   running_totals(x, segments?) {product}  CumulativeSum, or CumulativeProduct, in any grouping.
//                                           It starts again wherever the int64 `segments` changes.
inline constexpr std::array kGpuLineOps = {"ranked_indices", "running_totals"};

inline CallKind gpu_lines_kind(const char* op, decltype(CallKind::candidates) candidates) {
  return {.op = op,
          .operands = {.order = Storage::Order::Any},
          .results = {.order = Storage::Order::Any},
          .candidates = std::move(candidates)};
}

}  // namespace weft::kernels
