// The optional arguments of Tensor's methods, and of the functions with the same names.
#pragma once

#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/scalar.h>

#include <cstdint>
#include <optional>

namespace weft {

/// How to make a new tensor.
struct TensorOptions {
  /// By default float32, or what the values or the tensor that it is modelled on suggest.
  std::optional<DType> dtype = std::nullopt;
  /// By default the CPU, or the device of the tensor that it is modelled on.
  std::optional<Device> device = std::nullopt;
  bool requires_grad = false;
};

struct ReduceOptions {
  bool keepdim = false;
  /// The input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
};

struct ScanOptions {
  /// The input is converted to this type first.
  std::optional<DType> dtype = std::nullopt;
};

struct KeepDimOptions {
  bool keepdim = false;
};

struct VarianceOptions {
  /// The sum of squares is divided by the count less this.
  std::int64_t correction = 1;
  bool keepdim = false;
};

struct AddOptions {
  /// Multiplies the second operand.
  Scalar alpha = 1;
};

struct BackwardOptions {
  /// Keeps saved values, for another backward pass. By default, the same as `create_graph`.
  std::optional<bool> retain_graph = std::nullopt;
  /// Makes the gradients differentiable themselves.
  bool create_graph = false;
};

struct RepeatOptions {
  /// The sum of the repeats. Without it that sum is read, which inside `jit` is a break.
  std::optional<std::int64_t> output_size = std::nullopt;
};

struct IndexPutOptions {
  /// Adds the values, once for each time that a position is indexed.
  bool accumulate = false;
};

}  // namespace weft
