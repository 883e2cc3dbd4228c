// What the constructors of layers share.
#pragma once

#include <weft/module.h>
#include <weft/ops.h>

#include <cstdint>

#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"

namespace weft::nn {

// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan_in).
Parameter initial_parameter(const Shape& shape, std::int64_t fan_in, const Layout& layout);

Parameter constant_parameter(const Shape& shape, double value);

inline Parameter initial_bias(std::int64_t size, std::int64_t fan_in) {
  return initial_parameter({size}, fan_in, Layout::row_major(1));
}

}  // namespace weft::nn
