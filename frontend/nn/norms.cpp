#include <weft/nn/norms.h>
#include <weft/ops.h>

#include "frontend/nn/construction.h"
#include "frontend/ops/tracked_norm.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/op_table.h"

namespace weft::nn {
namespace {

Shape checked_shape(const char* layer, const Sizes& sizes) {
  if (sizes.empty()) fail("{}: normalized_shape must have a dimension", layer);
  for (const std::int64_t size : sizes) detail::check_at_least(layer, "normalized_shape", size, 0);
  return sizes.to_vector();
}

}  // namespace

TrackedNorm::TrackedNorm(const char* layer, std::int64_t num_features,
                         const BatchNormLayerOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  detail::check_at_least(layer, "num_features", num_features, 0);
  if (options.affine) weight = constant_parameter({num_features}, 1);
  if (options.affine && options.bias) bias = constant_parameter({num_features}, 0);
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, {.dtype = DType::Int64});
  }
}

Tensor BatchNorm::normalize(const Tensor& input) const {
  const bool counts = is_training() && num_batches_tracked.defined();
  const Tensor share =
      counts && !momentum ? 1.0 / (num_batches_tracked + 1).to(DType::Float64) : Tensor();
  const dispatch::Operand rate =
      share.defined() ? dispatch::Operand(share) : Scalar(momentum.value_or(0));
  Tensor output = ops::tracked_norm(ir::table_op<"batch_norm">(), input, running_mean, running_var,
                                    weight, bias, uses_input_stats(), rate, eps);
  if (counts) num_batches_tracked.add_(1);
  return output;
}

Tensor BatchNorm1d::operator()(const Tensor& input) const {
  if (input.dim() != 2 && input.dim() != 3) {
    fail("BatchNorm1d: input must be [N, C] or [N, C, L], not {}", input.shape());
  }
  return hooked(input, normalize(input));
}

Tensor BatchNorm2d::operator()(const Tensor& input) const {
  if (input.dim() != 4) fail("BatchNorm2d: input must be [N, C, H, W], not {}", input.shape());
  return hooked(input, normalize(input));
}

Tensor BatchNorm3d::operator()(const Tensor& input) const {
  if (input.dim() != 5) fail("BatchNorm3d: input must be [N, C, D, H, W], not {}", input.shape());
  return hooked(input, normalize(input));
}

InstanceNorm::InstanceNorm(std::int64_t num_features, const InstanceNormLayerOptions& options)
    : TrackedNorm("InstanceNorm", num_features,
                  {options.eps, options.momentum, options.affine, options.track_running_stats,
                   options.bias}) {}

Tensor InstanceNorm::normalize(const Tensor& input, std::int64_t spatial_rank) const {
  if (input.dim() == spatial_rank + 1) {
    return normalize(input.unsqueeze(0), spatial_rank).squeeze(0);
  }
  if (input.dim() != spatial_rank + 2) {
    fail("InstanceNorm{}d: input must have {} dimensions, or {} without a batch, but is {}",
         spatial_rank, spatial_rank + 2, spatial_rank + 1, input.shape());
  }
  return instance_norm(input, running_mean, running_var, weight, bias,
                       {uses_input_stats(), momentum.value_or(0), eps});
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t num_channels,
                     const GroupNormLayerOptions& options)
    : num_groups(groups), eps(options.eps) {
  detail::check_at_least("GroupNorm", "num_groups", groups, 1);
  detail::check_at_least("GroupNorm", "num_channels", num_channels, 0);
  if (num_channels % groups != 0) {
    fail("GroupNorm: num_groups={} must divide num_channels={}", groups, num_channels);
  }
  if (options.affine) weight = constant_parameter({num_channels}, 1);
  if (options.affine && options.bias) bias = constant_parameter({num_channels}, 0);
}

LayerNorm::LayerNorm(const Sizes& shape, const LayerNormLayerOptions& options)
    : normalized_shape(shape), eps(options.eps) {
  const Shape sizes = checked_shape("LayerNorm", shape);
  if (options.elementwise_affine) weight = constant_parameter(sizes, 1);
  if (options.elementwise_affine && options.bias) bias = constant_parameter(sizes, 0);
}

RMSNorm::RMSNorm(const Sizes& shape, const RMSNormLayerOptions& options)
    : normalized_shape(shape), eps(options.eps) {
  const Shape sizes = checked_shape("RMSNorm", shape);
  if (options.elementwise_affine) weight = constant_parameter(sizes, 1);
}

}  // namespace weft::nn
