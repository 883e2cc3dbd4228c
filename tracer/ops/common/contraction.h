// Sums of products of tensors whose dimensions have labels: what einsum and tensordot compute.
#pragma once

#include <vector>

#include "tracer/ops/common/math.h"

namespace weft::ir::ops {

struct Labelled {
  Value value;
  // One for each dimension. Dimensions with one label have one size, apart from those of size 1,
  // which broadcast.
  Dims labels;
};

// The product of `factors`, which have one dtype, summed over the labels that are not in `result`.
// Each of `result` belongs to a factor, and appears once.
Value contract(std::vector<Labelled> factors, const Dims& result);

}  // namespace weft::ir::ops
