/// @file
/// Weights in 8 or 4 bits.
#pragma once

#include <weft/module.h>

#include <cstdint>
#include <functional>
#include <string>

#pragma GCC visibility push(default)
namespace weft::nn {

/// For quantize().
struct QuantizeOptions {
  /// For each weight: 8 or 4.
  int bits = 8;
  /// How many weights of a row share a 16-bit scale: a multiple of 16. A row that it does not
  /// divide is padded.
  std::int64_t group_size = 32;
  /// If set, it takes the place of `bits`. It is given each layer's name, such as "layers.0.up",
  /// and returns 8, 4, or 0 to leave that layer as it is.
  std::function<int(const std::string& name)> layer_bits = nullptr;
};

/// Converts the weights of every Linear and Embedding in `module`, in place and one at a time. A
/// converted layer is called as before. Its `weight` is undefined, and its `quantized` holds the
/// result, which is not learned.
///
/// Layers that share a weight share the result, in the most bits that any of them asks for. The
/// weight stays as it is if one of them is left alone, or if another member of `module` holds it.
///
/// Throws, and changes nothing, if a chosen layer is quantised already or has a weight that is not
/// finite.
///
/// The quantised weight is a buffer, and the bias is still learned. Higher derivatives, jvp() and
/// vmap() work through the layer. A Linear computes in its input's type or autocast's, makes no
/// wide copy of its weight, and may round the weight to a half type. The input projections of
/// MultiheadAttention are plain parameters, so they are not converted.
///
/// Loading a quantised state converts a layer that is not yet quantised, without reading its
/// weight. A quantised layer takes only a state with its own bits and group size.
void quantize(Module& module, const QuantizeOptions& options = {});

/// A matrix in 8 or 4 bits, with a scale for each group of weights along a row.
struct QuantizedWeight : Module {
  /// Holds nothing.
  QuantizedWeight() = default;
  /// The nearest to the matrix `weight`, on its device.
  explicit QuantizedWeight(const Tensor& weight, int bits = 8, std::int64_t group_size = 32);

  /// That of the matrix.
  Shape shape() const { return {format.size(0), format.size(1)}; }
  /// For each weight.
  int bits() const { return static_cast<int>(format.size(2)); }
  /// How many weights share a scale.
  std::int64_t group_size() const { return format.size(3); }
  /// That of dequantize() and embedding(). It starts as the matrix's, and follows Module::to().
  DType dtype() const { return format.dtype(); }
  /// A wide copy of the matrix.
  Tensor dequantize() const;

  /// int32 words, each with several codes.
  Buffer codes;
  /// bfloat16, whatever dtype() is.
  Buffer scales;
  /// It has no elements. Its shape is [rows, columns, bits, group size, 0].
  Buffer format;
  WEFT_MEMBERS(codes, scales, format)
};

}  // namespace weft::nn

namespace weft {

/// linear() with a quantised weight, for an input of any floating-point type.
Tensor linear(const Tensor& input, const nn::QuantizedWeight& weight, const Tensor& bias = {});

/// embedding() with a quantised weight.
Tensor embedding(const Tensor& input, const nn::QuantizedWeight& weight);

}  // namespace weft
#pragma GCC visibility pop
