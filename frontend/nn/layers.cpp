#include <weft/nn.h>
#include <weft/ops.h>

#include <cmath>

#include "frontend/dispatch.h"
#include "runtime/check.h"

namespace weft::nn {
namespace {

// PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan_in).
Parameter initial_parameter(const Shape& shape, std::int64_t fan_in, const Layout& layout) {
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  Parameter parameter(dispatch::with_layout(zeros(shape), layout));
  parameter.detach().uniform_(-bound, bound);
  return parameter;
}

Parameter initial_bias(std::int64_t size, std::int64_t fan_in) {
  return initial_parameter({size}, fan_in, Layout::row_major(1));
}

void check_count(const char* layer, const char* name, std::int64_t count, std::int64_t least) {
  if (count < least) fail("{}: {} must be at least {}, not {}", layer, name, least, count);
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options) {
  check_count("Linear", "in_features", in_features, 0);
  check_count("Linear", "out_features", out_features, 0);
  weight = initial_parameter({out_features, in_features}, in_features, Layout::row_major(2));
  if (options.bias) bias = initial_bias(out_features, in_features);
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Sizes& kernel_size,
               const ConvLayerOptions& layer)
    : options{layer.stride, layer.padding, layer.dilation, layer.groups} {
  check_count("Conv2d", "in_channels", in_channels, 1);
  check_count("Conv2d", "out_channels", out_channels, 1);
  check_count("Conv2d", "groups", layer.groups, 1);
  if (in_channels % layer.groups != 0 || out_channels % layer.groups != 0) {
    fail("Conv2d: groups={} must divide in_channels={} and out_channels={}", layer.groups,
         in_channels, out_channels);
  }
  if (kernel_size.empty() || kernel_size.size() > 2 || kernel_size[0] < 1 ||
      kernel_size.back() < 1) {
    fail("Conv2d: kernel_size must be one or two positive sizes, not {}", kernel_size);
  }
  const Shape shape{out_channels, in_channels / layer.groups, kernel_size[0], kernel_size.back()};
  const std::int64_t fan_in = shape.numel() / out_channels;
  // Both back ends convolve channels-last, so a step then has no weights to transpose.
  weight = initial_parameter(shape, fan_in, Layout::channels_last(4));
  if (layer.bias) bias = initial_bias(out_channels, fan_in);
}

Tensor Conv2d::operator()(const Tensor& input) const {
  return conv2d(input, weight, bias, options);
}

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
