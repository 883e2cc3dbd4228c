// Fourier transforms and their windows. A transform is a product with a matrix of sines and
// cosines, which suits the short frames of speech, and takes time with the square of the length.
#include <weft/manipulation.h>
#include <weft/ops.h>

#include <numbers>

#include "frontend/io/onnx/operators/operators.h"

namespace weft::io::onnx {
namespace {

// From [..., samples, 1 or 2] to the first `bins` of [..., length, 2]. The signal is cut to
// `length`, or filled with zeros.
Tensor fourier(const Call& call, const Tensor& signal, std::int64_t length, std::int64_t bins,
               bool is_inverse) {
  if (length < 1) fail("the transform's length is {}", length);
  const Tensor x = signal.slice(-2, 0, length).to(compute_type(signal.dtype()));
  const Tensor turns =
      arange(x.size(-2), call.options()).unsqueeze(1) * arange(bins, call.options());
  const double step = (is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  const Tensor angles = (turns % length).to(DType::Float64) * step;
  const Tensor cosines = cos(angles).to(x.dtype());
  const Tensor sines = sin(angles).to(x.dtype());
  Tensor real = matmul(x.select(-1, 0), cosines);
  Tensor imaginary = matmul(x.select(-1, 0), sines);
  if (x.size(-1) == 2) {
    real = real - matmul(x.select(-1, 1), sines);
    imaginary = imaginary + matmul(x.select(-1, 1), cosines);
  }
  const Tensor y = stack({real, imaginary}, -1);
  return (is_inverse ? y / length : y).to(signal.dtype());
}

Results discrete_transform(const Call& call) {
  const std::int64_t given =
      call.has(2) ? call.integer(2) : call.integer("axis", call.opset() < 20 ? 1 : -2);
  const std::int64_t axis = checked_axis(given, call.value(0).shape().size());
  const Tensor x = call[0].movedim(axis, -2);
  const bool is_half_spectrum = call.flag("inverse") && call.flag("onesided");
  const std::int64_t length = call.has(1)        ? call.integer(1)
                              : is_half_spectrum ? 2 * (x.size(-2) - 1)
                                                 : x.size(-2);
  if (!is_half_spectrum) {
    const std::int64_t bins = call.flag("onesided") ? length / 2 + 1 : length;
    return fourier(call, x, length, bins, call.flag("inverse")).movedim(-2, axis);
  }
  // Each bin also stands for its mirror image, unless it is its own.
  const Tensor half = x.slice(-2, 0, length / 2 + 1);
  const Tensor bins = arange(half.size(-2), call.options()).unsqueeze(1);
  const Tensor doubled = where((bins == 0) | (bins * 2 == length), half, half * 2);
  return fourier(call, doubled, length, length, true).narrow(-1, 0, 1).movedim(-2, axis);
}

Results short_time_transform(const Call& call) {
  const std::int64_t length = call.has(3) ? call.integer(3) : call[2].size(0);
  const Tensor signal = call[0].dim() == 2 ? call[0].unsqueeze(2) : call[0];
  Tensor frames = signal.unfold(1, length, call.integer(1));
  if (call.has(2)) frames = frames * call[2];
  return fourier(call, frames.mT(), length, call.flag("onesided", true) ? length / 2 + 1 : length,
                 false);
}

Results hamming_window(const Call& call) {
  const std::int64_t size = call.integer(0);
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  const Tensor wave =
      cos(arange(size, call.options(DType::Float64)) * (2 * std::numbers::pi / period));
  const bool is_rounded = call.opset() >= 29;
  const Tensor window = call.real("alpha", is_rounded ? 0.54 : 25.0 / 46) -
                        wave * call.real("beta", is_rounded ? 0.46 : 21.0 / 46);
  return window.to(call.dtype("output_datatype", DType::Float32));
}

}  // namespace

Operators signal_operators() {
  return {
      {"DFT", discrete_transform, {1}},
      {"STFT", short_time_transform, {1}},
      {"HammingWindow", hamming_window, {0}},
  };
}

}  // namespace weft::io::onnx
