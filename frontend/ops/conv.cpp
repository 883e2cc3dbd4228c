#include <weft/conv.h>

#include "frontend/ops/affine.h"

namespace weft {
namespace {

using ops::affine;
using ops::as_dims;

ir::Attributes attributes_of(const ConvOptions& options) {
  return {as_dims(options.stride), as_dims(options.padding), as_dims(options.dilation),
          options.groups};
}

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv1d(input, weight, Tensor(), options);
}
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return affine<"conv1d">(input, weight, bias, attributes_of(options));
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv2d(input, weight, Tensor(), options);
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return affine<"conv2d">(input, weight, bias, attributes_of(options));
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const ConvOptions& options) {
  return conv3d(input, weight, Tensor(), options);
}
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return affine<"conv3d">(input, weight, bias, attributes_of(options));
}

}  // namespace weft
