// 3x3 convolutions by Winograd's F(m x m, 3x3), in all three directions.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "jit/cpu/kernel_cache.h"
#include "kernels/products.h"

namespace weft::cpu::winograd {

// Transformed tensors are too large for a core's cache, so workers divide one dimension, and
// transform their own part of it a block at a time, just before or after its use.
enum class Split : std::uint8_t {
  Tiles,    // Suits large images with few channels.
  Filters,  // Suits few tiles with many channels.
};

// Whether the problem is a dense 2-D 3x3 convolution with stride 1, whose numbers of channels are
// multiples of 16. The method computes in float32. The forward direction and the data gradient also
// read and write the half types.
bool applies_to(const kernels::ConvolutionProblem& problem);

struct Variant {
  Split split;
  std::int64_t tile_side = 4;  // The weight gradient has no other.
};

std::string name_of(Variant variant);

std::shared_ptr<const kernels::ProductCall> plan(const kernels::ConvolutionProblem& problem,
                                                 Variant variant, KernelCache& cache);

// The part of plan() for the weight gradient.
std::shared_ptr<const kernels::ProductCall> plan_weight_gradient(
    const kernels::ConvolutionProblem& problem, Split split, KernelCache& cache);

}  // namespace weft::cpu::winograd
