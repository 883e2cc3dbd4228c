#include <weft/functional.h>
#include <weft/ops.h>

#include <algorithm>
#include <cstdint>

#include "frontend/ops/affine.h"
#include "frontend/ops/record.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"

namespace weft {
namespace {

using ops::affine;
using ops::record;

// Refuses here, before the generator moves.
bool drops(const char* op, const Tensor& input, double p, const DropoutOptions& options) {
  detail::check_fraction(op, "p", p);
  if (options.training && !input.is_floating_point()) {
    fail("{}: input must be floating-point, but is {}", op, input.dtype());
  }
  return options.training && p > 0;
}

Tensor drop_channels(const char* op, std::int64_t spatial_rank, const Tensor& input, double p,
                     const DropoutOptions& options) {
  if (input.dim() != spatial_rank + 1 && input.dim() != spatial_rank + 2) {
    fail("{}: input must have {} or {} dimensions, but is {}", op, spatial_rank + 1,
         spatial_rank + 2, input.shape());
  }
  if (!drops(op, input, p, options)) return input;
  Shape channels = input.shape();
  std::fill(channels.end() - spatial_rank, channels.end(), 1);
  Tensor output;
  dispatch::as_one_program([&] {
    output = input * dropout(ones(channels, {.dtype = input.dtype(), .device = input.device()}), p);
  });
  return output;
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  detail::check_has_wide_weight("linear", weight);
  return affine<"linear">(input, weight, bias);
}

Tensor dropout(const Tensor& input, double p, const DropoutOptions& options) {
  if (!drops("dropout", input, p, options)) return input;
  const auto [seed, offset] = dispatch::reserve_random(input.numel());
  return record<"dropout">({input, Scalar(p), seed, offset});
}

Tensor dropout1d(const Tensor& input, double p, const DropoutOptions& options) {
  return drop_channels("dropout1d", 1, input, p, options);
}

Tensor dropout2d(const Tensor& input, double p, const DropoutOptions& options) {
  if (input.dim() == 3) return drop_channels("dropout2d", 1, input, p, options);
  return drop_channels("dropout2d", 2, input, p, options);
}

Tensor dropout3d(const Tensor& input, double p, const DropoutOptions& options) {
  return drop_channels("dropout3d", 3, input, p, options);
}

}  // namespace weft
