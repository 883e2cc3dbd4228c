// The attributes that convolutions and pools share.
#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>

#include "frontend/io/onnx/import/call.h"

namespace weft::io::onnx {

// Each list has an entry for each spatial dimension.
struct Window {
  // With the node's strides, dilations and explicit pads.
  Window(const Call& call, Ints kernel_shape);

  // Applies "auto_pad", for an input [N, C, ...].
  void pad_automatically(const Call& call, const Shape& input);
  // How far the window reaches.
  std::int64_t extent(std::size_t dim) const { return (kernel[dim] - 1) * dilations[dim] + 1; }
  std::size_t rank() const { return kernel.size(); }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints before;
  Ints after;
};

// Throws, naming the list, unless it has `length` numbers, each at least `least` and small enough
// for a window's arithmetic.
Ints checked_list(const char* name, Ints list, std::size_t length, std::int64_t least);
// All but the first two.
Ints spatial_sizes(const Shape& shape);
// Pads the last dimensions, or where an amount is negative crops them.
Tensor pad_spatially(const Tensor& input, const Ints& before, const Ints& after, Scalar value = 0);
// The Conv op on these operands. `bias` may be undefined.
Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias);

}  // namespace weft::io::onnx
