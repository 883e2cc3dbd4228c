// The guard of winograd_guard.h, for the weight gradient.
//
// Here an element of the result takes errors from all tiles. They are independent, so the gross
// size of a filter and a channel is the root of the sum of the tiles' squares. A floor would be 0
// whenever dy is sparse, as it is after a ReLU. So the lower bound is a part of each tap's own
// terms: those of a sample of x's pixels, which grows until it is enough. In ResNet-50 that
// typically takes 30 to 100 pixels. What neither the sample nor the size of the result itself can
// settle is computed directly.
#pragma once

#include <cstdint>

#include "jit/cpu/products/gemm.h"
#include "kernels/products.h"

namespace weft::cpu::winograd {

class GradientGuard {
 public:
  // It adds what it needs to `workspace`.
  GradientGuard(const kernels::ConvolutionProblem& problem, std::int64_t tiles, KernelCache& cache,
                WorkspaceLayout& workspace);

  // Powers of 2 for the gross sizes, so that the squares of tiny gradients do not underflow.
  struct Boosts {
    float x;
    float dy;
  };
  // They go by a sample. A poor choice can only make the guard reject more.
  Boosts choose_boosts(const kernels::ProductOperands& operands) const;

  // Where the transforms of x and dy must leave their squared gross sizes: [tile][channel].
  float* x_sizes(void* workspace) const { return x_sizes_.in(workspace); }
  float* dy_sizes(void* workspace) const { return dy_sizes_.in(workspace); }

  // Replaces the elements of Winograd's result that it does not accept.
  void run(const kernels::ProductOperands& operands, Boosts boosts) const;

 private:
  class Worker;

  struct Images {
    std::int64_t channels;
    std::int64_t height;
    std::int64_t width;
  };

  std::int64_t images_;
  Images x_;
  Images dy_;
  std::int64_t row_padding_;
  std::int64_t column_padding_;
  // The rows of x are cut into runs of a few pixels, since neighbours meet much the same dy.
  std::int64_t runs_in_row_;
  std::int64_t runs_;
  std::int64_t sample_runs_;
  std::int64_t sample_stride_;
  std::int64_t lanes_;
  std::int64_t group_;  // A worker takes this many channels at a time.
  std::int64_t workers_;
  Gemm multiply_sizes_;
  KernelFunction subtract_terms_;
  KernelFunction add_products_;

  WorkspaceLayout::Region x_sizes_;
  WorkspaceLayout::Region dy_sizes_;
  // [channel][filter]: the gross size, less what the sample has allowed so far.
  WorkspaceLayout::Region excess_;
  WorkspaceLayout::Region gemm_workspace_;
  WorkspaceLayout::Region open_;
  WorkspaceLayout::Region sums_;  // [vector of filters][channel in group][tap][lane]
};

}  // namespace weft::cpu::winograd
