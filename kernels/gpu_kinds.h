// What NVIDIA's libraries take, whether or not there is a GPU to plan their calls with.
#pragma once

#include <utility>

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
  kind.adds_bias = true;
  kind.weights = nullptr;
  return kind;
}

inline CallKind gpu_convolution_kind(ConvolutionKind direction,
                                     ProductCandidates<ConvolutionProblem> candidates) {
  CallKind kind = convolution_kind(direction, std::move(candidates));
  kind.weights = nullptr;
  return kind;
}

}  // namespace weft::kernels
