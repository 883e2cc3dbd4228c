// Linear layers, embeddings, dropout, and layers that only change a shape.
#pragma once

#include <weft/functional.h>
#include <weft/module.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace weft::nn {

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  /// [out_features, in_features].
  Parameter weight;
  Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

struct EmbeddingLayerOptions {
  /// This row starts as zeros, and gets no gradient. Negative ones count from the end.
  std::optional<std::int64_t> padding_idx = std::nullopt;
};

/// Looks up a row for each index.
struct Embedding : Module {
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
            const EmbeddingLayerOptions& options = {});
  Tensor operator()(const Tensor& indices) const;

  std::optional<std::int64_t> padding_idx;
  /// [num_embeddings, embedding_dim].
  Parameter weight;
  WEFT_MEMBERS(weight)
};

/// What the dropout layers share. They do nothing in eval mode.
struct DropoutBase : Module {
  DropoutBase() = default;
  explicit DropoutBase(double probability);

  double p = 0.5;
};

struct Dropout : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const { return dropout(input, p, {is_training()}); }
};

struct Dropout1d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const { return dropout1d(input, p, {is_training()}); }
};

struct Dropout2d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const { return dropout2d(input, p, {is_training()}); }
};

struct Dropout3d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const { return dropout3d(input, p, {is_training()}); }
};

struct Identity : Module {
  Tensor operator()(const Tensor& input) const { return input; }
};

/// Unlike Tensor::flatten(), it keeps the batch dimension by default.
struct Flatten : Module {
  Flatten() = default;
  explicit Flatten(std::int64_t start, std::int64_t end = -1) : start_dim(start), end_dim(end) {}
  Tensor operator()(const Tensor& input) const { return input.flatten(start_dim, end_dim); }

  std::int64_t start_dim = 1;
  std::int64_t end_dim = -1;
};

struct Unflatten : Module {
  Unflatten(std::int64_t which, Shape sizes) : dim(which), unflattened_size(std::move(sizes)) {}
  Tensor operator()(const Tensor& input) const;

  std::int64_t dim;
  Shape unflattened_size;
};

}  // namespace weft::nn
