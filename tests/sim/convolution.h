// A convolution as cuDNN's descriptors state it, computed from their own sizes and strides.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/products.h"
#include "tests/sim/strided.h"

namespace weft::sim {

struct Convolution {
  kernels::ConvolutionKind kind = kernels::ConvolutionKind::Forward;
  // In cuDNN's order, channels second. The one that `kind` computes is the result.
  Strided x;
  Strided w;
  Strided y;
  std::vector<std::int64_t> stride;
  std::vector<std::int64_t> padding;  // Before the first element.
  std::vector<std::int64_t> dilation;
  bool flipped = false;  // A true convolution, not a cross-correlation.
  bool tf32 = false;
  // As through a transform: every result has a rounding error of the largest one's size.
  bool spreads_errors = false;
  double alpha = 1;
  double beta = 0;
  // What follows a forward convolution in its graph: tensors to add, which broadcast, and then a
  // ReLU.
  std::vector<Strided> terms;
  bool rectifies = false;

  const Strided& result() const;
};

void compute(const Convolution& convolution, const Actor& actor);

}  // namespace weft::sim
