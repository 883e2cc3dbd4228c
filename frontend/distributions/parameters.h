// What the distributions share in taking their parameters.
#pragma once

#include <weft/tensor.h>

#include <limits>
#include <string_view>

namespace weft::distributions {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Throws unless the parameter is a tensor of reals.
void check_real(std::string_view owner, std::string_view name, const Tensor& parameter);

inline TensorOptions like(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .device = tensor.device()};
}

}  // namespace weft::distributions
