/// @file
/// The normalisations, as modules. Weights start as ones, and biases as zeros.
#pragma once

#include <weft/nn/hooks.h>
#include <weft/norms.h>
#include <weft/sizes.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace weft::nn {

/// For BatchNorm1d, BatchNorm2d and BatchNorm3d.
struct BatchNormLayerOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// With none, the running statistics are the plain average over all batches so far.
  std::optional<double> momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = true;
  /// Without running statistics, the batch's are used in eval mode too.
  bool track_running_stats = true;
  /// When false, there is no bias in any case.
  bool bias = true;
};

/// What the batch norm and instance norm layers hold.
struct TrackedNorm : Hookable {
  /// Added to the variance.
  double eps;
  /// The weight of each new batch in the running statistics.
  std::optional<double> momentum;
  /// Multiplies the result. It may be undefined.
  Parameter weight;
  /// Is then added. It may be undefined.
  Parameter bias;
  /// [C], or undefined when no statistics are tracked.
  Buffer running_mean;
  /// Likewise, for the unbiased variance.
  Buffer running_var;
  /// Likewise, an int64 scalar.
  Buffer num_batches_tracked;
  WEFT_MEMBERS(weight, bias, running_mean, running_var, num_batches_tracked)

 protected:
  TrackedNorm(const char* layer, std::int64_t num_features, const BatchNormLayerOptions& options);
  /// Whether a call would now normalise with its input's own statistics.
  bool uses_input_stats() const { return is_training() || !running_mean.defined(); }
};

/// What the batch norm layers share. They differ only in the inputs that they accept.
struct BatchNorm : TrackedNorm {
 protected:
  BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options)
      : TrackedNorm("BatchNorm", num_features, options) {}
  /// What the call operator does, once it has checked the input's rank.
  Tensor normalize(const Tensor& input) const;
};

/// For [N, C] or [N, C, L].
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

/// For [N, C, H, W].
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

/// For [N, C, D, H, W].
struct BatchNorm3d : BatchNorm {
  explicit BatchNorm3d(std::int64_t num_features, const BatchNormLayerOptions& options = {})
      : BatchNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const;
};

/// As BatchNormLayerOptions, with other defaults.
struct InstanceNormLayerOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// The weight of each new batch in the running statistics.
  double momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = false;
  /// Whether eval mode uses running statistics.
  bool track_running_stats = false;
  /// When false, there is no bias in any case.
  bool bias = true;
};

/// What the instance norm layers share. They take [N, C, spatial...] or [C, spatial...].
struct InstanceNorm : TrackedNorm {
 protected:
  InstanceNorm(std::int64_t num_features, const InstanceNormLayerOptions& options);
  /// What the call operator does, once it has checked the input's rank.
  Tensor normalize(const Tensor& input, std::int64_t spatial_rank) const;
};

/// For [N, C, L] or [C, L].
struct InstanceNorm1d : InstanceNorm {
  explicit InstanceNorm1d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, normalize(input, 1)); }
};

/// For [N, C, H, W] or [C, H, W].
struct InstanceNorm2d : InstanceNorm {
  explicit InstanceNorm2d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, normalize(input, 2)); }
};

/// For [N, C, D, H, W] or [C, D, H, W].
struct InstanceNorm3d : InstanceNorm {
  explicit InstanceNorm3d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return hooked(input, normalize(input, 3)); }
};

/// For GroupNorm.
struct GroupNormLayerOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool affine = true;
  /// When false, there is no bias in any case.
  bool bias = true;
};

/// group_norm(), as a module.
struct GroupNorm : Hookable {
  GroupNorm(std::int64_t groups, std::int64_t num_channels,
            const GroupNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return hooked(input, group_norm(input, num_groups, weight, bias, {.eps = eps}));
  }

  /// How many groups the channels form.
  std::int64_t num_groups;
  /// Added to the variance.
  double eps;
  /// Multiplies the result. It may be undefined.
  Parameter weight;
  /// Is then added. It may be undefined.
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

/// For LayerNorm.
struct LayerNormLayerOptions {
  /// Added to the variance.
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool elementwise_affine = true;
  /// When false, there is no bias in any case.
  bool bias = true;
};

/// layer_norm(), as a module.
struct LayerNorm : Hookable {
  explicit LayerNorm(const Sizes& shape, const LayerNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return hooked(input, layer_norm(input, normalized_shape, weight, bias, {.eps = eps}));
  }

  /// The sizes of the last dimensions, which are normalised together.
  Sizes normalized_shape;
  /// Added to the variance.
  double eps;
  /// Multiplies the result. It may be undefined.
  Parameter weight;
  /// Is then added. It may be undefined.
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

/// For RMSNorm.
struct RMSNormLayerOptions {
  /// As in RmsNormOptions.
  std::optional<double> eps = std::nullopt;
  /// Whether there is a weight.
  bool elementwise_affine = true;
};

/// rms_norm(), as a module.
struct RMSNorm : Hookable {
  explicit RMSNorm(const Sizes& shape, const RMSNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return hooked(input, rms_norm(input, normalized_shape, weight, {.eps = eps}));
  }

  /// The sizes of the last dimensions, which are normalised together.
  Sizes normalized_shape;
  /// As in RmsNormOptions.
  std::optional<double> eps;
  /// Multiplies the result. It may be undefined.
  Parameter weight;
  WEFT_MEMBERS(weight)
};

/// cosine_similarity(), as a module.
struct CosineSimilarity : Module {
  CosineSimilarity() = default;
  explicit CosineSimilarity(const CosineSimilarityOptions& given) : options(given) {}
  Tensor operator()(const Tensor& x1, const Tensor& x2) const {
    return cosine_similarity(x1, x2, options);
  }

  /// As they were given.
  CosineSimilarityOptions options;
};

}  // namespace weft::nn
#pragma GCC visibility pop
