#include <weft/conv.h>

#include <string_view>

#include "frontend/ops/affine.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using ops::affine;
using ops::as_dims;
using ops::record;

ir::Attributes attributes_of(const ConvOptions& options) {
  return {as_dims(options.stride), as_dims(options.padding), as_dims(options.dilation),
          options.groups};
}

ir::Attributes attributes_of(const ConvTransposeOptions& options) {
  return {as_dims(options.stride), as_dims(options.padding), as_dims(options.output_padding),
          options.groups, as_dims(options.dilation)};
}

ir::Attributes attributes_of(const UnfoldOptions& options) {
  return {as_dims(options.kernel_size), as_dims(options.dilation), as_dims(options.padding),
          as_dims(options.stride)};
}

}  // namespace

ConvPadding::ConvPadding(const char* name) {
  const std::string_view text = name == nullptr ? "" : name;
  if (text == "valid") {
    push_back(0);
  } else if (text != "same") {
    fail(R"(a convolution's padding must be sizes, "same" or "valid", not "{}")", text);
  }
}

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

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose1d(input, weight, Tensor(), options);
}
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return affine<"conv_transpose1d">(input, weight, bias, attributes_of(options));
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose2d(input, weight, Tensor(), options);
}
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return affine<"conv_transpose2d">(input, weight, bias, attributes_of(options));
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose3d(input, weight, Tensor(), options);
}
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return affine<"conv_transpose3d">(input, weight, bias, attributes_of(options));
}

Tensor unfold(const Tensor& input, const UnfoldOptions& options) {
  return record<"im2col">({input}, attributes_of(options));
}

Tensor fold(const Tensor& input, const Sizes& output_size, const UnfoldOptions& options) {
  ir::Attributes attributes = attributes_of(options);
  attributes.emplace_back(as_dims(output_size));
  return record<"col2im">({input}, attributes);
}

}  // namespace weft
