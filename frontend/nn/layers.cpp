#include <weft/nn.h>
#include <weft/ops.h>

#include "frontend/nn/construction.h"
#include "runtime/check.h"

namespace weft::nn {

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  check_count("Linear", "in_features", in_features, 0);
  check_count("Linear", "out_features", out_features, 0);
  weight = initial_parameter({out_features, in_features}, in_features, Layout::row_major(2));
  if (options.bias) bias = initial_bias(out_features, in_features);
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }

BatchNorm::BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  check_count("BatchNorm", "num_features", num_features, 0);
  if (options.affine) {
    weight = Parameter(ones({num_features}));
    bias = Parameter(zeros({num_features}));
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, {.dtype = DType::Int64});
  }
}

Tensor BatchNorm::normalize(const Tensor& input) const {
  const bool from_batch = is_training() || !running_mean.defined();
  Tensor output = batch_norm(input, running_mean, running_var, weight, bias,
                             {.training = from_batch, .momentum = momentum, .eps = eps});
  if (is_training() && num_batches_tracked.defined()) num_batches_tracked.add_(1);
  return output;
}

Tensor BatchNorm1d::operator()(const Tensor& input) const {
  if (input.dim() != 2 && input.dim() != 3) {
    fail("BatchNorm1d: input must be [N, C] or [N, C, L], not {}", input.shape());
  }
  return normalize(input);
}

Tensor BatchNorm2d::operator()(const Tensor& input) const {
  if (input.dim() != 4) fail("BatchNorm2d: input must be [N, C, H, W], not {}", input.shape());
  return normalize(input);
}

Dropout::Dropout(double probability) : p(probability) {
  if (!(p >= 0 && p <= 1)) fail("Dropout: the probability must be from 0 to 1, not {}", p);
}

}  // namespace weft::nn
