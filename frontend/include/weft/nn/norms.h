// The normalisations, as modules. Weights start as ones, and biases as zeros.
#pragma once

#include <weft/module.h>
#include <weft/norms.h>
#include <weft/sizes.h>

#include <cstdint>
#include <optional>

namespace weft::nn {

struct BatchNormLayerOptions {
  double eps = 1e-5;
  /// With none, the running statistics are the plain average over all batches so far.
  std::optional<double> momentum = 0.1;
  /// Whether there are a weight and a bias.
  bool affine = true;
  /// Without running statistics, the batch's are used in eval mode too.
  bool track_running_stats = true;
  bool bias = true;
};

/// What the batch norm and instance norm layers hold.
struct TrackedNorm : Module {
  double eps;
  std::optional<double> momentum;
  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  WEFT_MEMBERS(weight, bias, running_mean, running_var, num_batches_tracked)

 protected:
  TrackedNorm(const char* layer, std::int64_t num_features, const BatchNormLayerOptions& options);
  bool uses_input_stats() const { return is_training() || !running_mean.defined(); }
};

/// What the batch norm layers share. They differ only in the inputs that they accept.
struct BatchNorm : TrackedNorm {
 protected:
  BatchNorm(std::int64_t num_features, const BatchNormLayerOptions& options)
      : TrackedNorm("BatchNorm", num_features, options) {}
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
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
  bool bias = true;
};

/// What the instance norm layers share. They take [N, C, spatial...] or [C, spatial...].
struct InstanceNorm : TrackedNorm {
 protected:
  InstanceNorm(std::int64_t num_features, const InstanceNormLayerOptions& options);
  Tensor normalize(const Tensor& input, std::int64_t spatial_rank) const;
};

struct InstanceNorm1d : InstanceNorm {
  explicit InstanceNorm1d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return normalize(input, 1); }
};

struct InstanceNorm2d : InstanceNorm {
  explicit InstanceNorm2d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return normalize(input, 2); }
};

struct InstanceNorm3d : InstanceNorm {
  explicit InstanceNorm3d(std::int64_t num_features, const InstanceNormLayerOptions& options = {})
      : InstanceNorm(num_features, options) {}
  Tensor operator()(const Tensor& input) const { return normalize(input, 3); }
};

struct GroupNormLayerOptions {
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool affine = true;
  bool bias = true;
};

struct GroupNorm : Module {
  GroupNorm(std::int64_t groups, std::int64_t num_channels,
            const GroupNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return group_norm(input, num_groups, weight, bias, {.eps = eps});
  }

  std::int64_t num_groups;
  double eps;
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

struct LayerNormLayerOptions {
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool elementwise_affine = true;
  bool bias = true;
};

struct LayerNorm : Module {
  explicit LayerNorm(const Sizes& shape, const LayerNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return layer_norm(input, normalized_shape, weight, bias, {.eps = eps});
  }

  Sizes normalized_shape;
  double eps;
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

struct RMSNormLayerOptions {
  /// As in RmsNormOptions.
  std::optional<double> eps = std::nullopt;
  /// Whether there is a weight.
  bool elementwise_affine = true;
};

struct RMSNorm : Module {
  explicit RMSNorm(const Sizes& shape, const RMSNormLayerOptions& options = {});
  Tensor operator()(const Tensor& input) const {
    return rms_norm(input, normalized_shape, weight, {.eps = eps});
  }

  Sizes normalized_shape;
  std::optional<double> eps;
  Parameter weight;
  WEFT_MEMBERS(weight)
};

struct CosineSimilarity : Module {
  CosineSimilarity() = default;
  explicit CosineSimilarity(const CosineSimilarityOptions& given) : options(given) {}
  Tensor operator()(const Tensor& x1, const Tensor& x2) const {
    return cosine_similarity(x1, x2, options);
  }

  CosineSimilarityOptions options;
};

}  // namespace weft::nn
