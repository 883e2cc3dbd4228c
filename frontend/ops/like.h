#pragma once

#include <weft/tensor.h>

#include "frontend/tensor/dispatch.h"

namespace weft::ops {

// What `make` gives for `input`'s dtype and device, where `options` names none, stored as it is.
template <typename Make>
Tensor like(const Tensor& input, const TensorOptions& options, const Make& make) {
  const TensorOptions all{.dtype = options.dtype.value_or(input.dtype()),
                          .device = options.device.value_or(input.device())};
  const Tensor result = dispatch::stored_like(input, [&] { return make(all); });
  return result.requires_grad_(options.requires_grad);
}

}  // namespace weft::ops
