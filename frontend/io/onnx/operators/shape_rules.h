// What the ops that rearrange elements give, whether those are on the host or in a tensor.
#pragma once

#include <cstdint>
#include <vector>

#include "frontend/io/onnx/import/call.h"

namespace weft::io::onnx {

// Of the outputs of Reshape, Squeeze, Unsqueeze and Flatten.
Shape reshaped_shape(const Call& call);
Shape squeezed_shape(const Call& call);
Shape unsqueezed_shape(const Call& call);
Shape flattened_shape(const Call& call);

// Throws if a size is negative, or their product too large.
Shape valid_shape(const Ints& sizes);
// An input that is a shape, checked likewise.
Shape shape_input(const Call& call, std::size_t input);
// Throws if the two do not broadcast.
Shape broadcast_shape(const Shape& a, const Shape& b);

// For Transpose.
Ints permutation(const Call& call);

// What Slice takes along one axis.
struct SliceRange {
  std::int64_t axis = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};
std::vector<SliceRange> slice_ranges(const Call& call);

// The number of elements that Range gives.
std::int64_t range_length(const Call& call);
// What ConstantOfShape fills with.
HostArray fill_value(const Call& call);

}  // namespace weft::io::onnx
