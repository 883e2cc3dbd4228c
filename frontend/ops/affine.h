#pragma once

#include "frontend/ops/record.h"
#include "frontend/tensor/promotion.h"

namespace weft::ops {

// Records a product with an optional bias, in the autocast type.
template <ir::OpName Name>
Tensor affine(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ir::Attributes& attributes = {}) {
  const Tensor x = autocast_down(input);
  const Tensor w = autocast_down(weight);
  return record_with_optional<Name>(autocast_down(bias), attributes, x, w);
}

}  // namespace weft::ops
