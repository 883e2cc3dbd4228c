// The ops of quantised models. Products of integers are computed in float64, where they are exact,
// so these are for agreement and not for speed.
#include <weft/manipulation.h>
#include <weft/ops.h>

#include "frontend/io/onnx/operators/operators.h"
#include "frontend/io/onnx/operators/window.h"

namespace weft::io::onnx {
namespace {

// A scale or a zero point, which is one number, or one for each slice or block along the axis.
Tensor per_element(const Call& call, const Tensor& given, const Tensor& x) {
  if (given.numel() == 1 && given.dim() <= 1) return given.reshape({});
  const std::int64_t axis = call.axis(1, x.dim());
  if (const std::int64_t block = call.integer("block_size", 0); block > 0) {
    return repeat_interleave(given, block, axis).narrow(axis, 0, x.size(axis));
  }
  Ints shape(x.dim() - axis, 1);
  shape[0] = -1;
  return given.reshape(shape);
}

Results quantize_linear(const Call& call) {
  const Tensor x = call[0];
  const Tensor scale = per_element(call, call[1], x);
  const DType precision = call.dtype("precision", scale.dtype());
  Tensor y = round(x.to(precision) / scale.to(precision)).to(DType::Float32);
  if (call.has(2)) y = y + per_element(call, call[2], x);
  return saturate(y,
                  call.has(2) ? call.value(2).dtype() : call.dtype("output_dtype", DType::UInt8));
}

Results dequantize_linear(const Call& call) {
  Tensor x = call[0].to(DType::Float32);
  if (call.has(2)) x = x - per_element(call, call[2], x);
  return (x * per_element(call, call[1], x)).to(call.dtype("output_dtype", call.value(1).dtype()));
}

Results quantize_dynamically(const Call& call) {
  const Tensor x = call[0];
  const Tensor low = clamp_max(amin(x), 0);
  const Tensor span = clamp_min(amax(x), 0) - low;
  const Tensor scale = where(span == 0, 1, span / 255);
  const Tensor zero = clamp(round(-low / scale), 0, 255);
  return Values{saturate(round(x / scale) + zero, DType::UInt8), scale, zero.to(DType::UInt8)};
}

// The input, if there is one, with `trailing` dimensions after it if it is a vector.
Tensor aligned_input(const Call& call, std::size_t input, std::int64_t trailing) {
  if (!call.has(input)) return zeros({}, call.options(DType::Float64));
  Tensor given = call[input].to(DType::Float64);
  if (given.numel() == 1) return given.reshape({});
  for (std::int64_t i = given.dim() == 1 ? trailing : 0; i > 0; --i) given = given.unsqueeze(-1);
  return given;
}

Tensor centred_input(const Call& call, std::size_t input, std::size_t zero, std::int64_t trailing) {
  return call[input].to(DType::Float64) - aligned_input(call, zero, trailing);
}

std::int64_t rank_of_weight(const Call& call, std::size_t input) {
  return std::ssize(call.value(input).shape());
}

// To the scale and the zero point at inputs 6 and 7.
Tensor requantized(const Call& call, const Tensor& sums, const Tensor& scale) {
  const Tensor y = round(sums * scale / aligned_input(call, 6, 0)) + aligned_input(call, 7, 0);
  return saturate(y, call.value(7).dtype());
}

Results integer_product(const Call& call) {
  return matmul(centred_input(call, 0, 2, 1), centred_input(call, 1, 3, 0)).to(DType::Int32);
}

Results integer_convolution(const Call& call) {
  const Tensor weight = centred_input(call, 1, 3, rank_of_weight(call, 1) - 1);
  return round(convolve(call, centred_input(call, 0, 2, 0), weight, {})).to(DType::Int32);
}

Results quantized_product(const Call& call) {
  const Tensor sums = matmul(centred_input(call, 0, 2, 1), centred_input(call, 3, 5, 0));
  return requantized(call, sums, aligned_input(call, 1, 1) * aligned_input(call, 4, 0));
}

Results quantized_convolution(const Call& call) {
  const std::int64_t rank = rank_of_weight(call, 3);
  const Tensor sums =
      convolve(call, centred_input(call, 0, 2, 0), centred_input(call, 3, 5, rank - 1),
               call.has(8) ? call[8].to(DType::Float64) : Tensor());
  return requantized(call, sums, aligned_input(call, 1, 0) * aligned_input(call, 4, rank - 2));
}

}  // namespace

Operators quantized_operators() {
  return {
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", integer_product},
      {"ConvInteger", integer_convolution},
      {"QLinearMatMul", quantized_product},
      {"QLinearConv", quantized_convolution},
  };
}

}  // namespace weft::io::onnx
