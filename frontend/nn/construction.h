// What the constructors of layers share.
#pragma once

#include <weft/module.h>
#include <weft/ops.h>

#include <cmath>
#include <cstdint>

#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"

namespace weft::nn {

// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan_in).
inline Parameter initial_parameter(const Shape& shape, std::int64_t fan_in, const Layout& layout) {
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  Parameter parameter(dispatch::with_layout(zeros(shape), layout));
  parameter.detach().uniform_(-bound, bound);
  return parameter;
}

inline Parameter initial_bias(std::int64_t size, std::int64_t fan_in) {
  return initial_parameter({size}, fan_in, Layout::row_major(1));
}

}  // namespace weft::nn
