/// @file
/// Linear layers, embeddings, dropout, and layers that only rearrange or pad.
#pragma once

#include <weft/functional.h>
#include <weft/nn/hooks.h>
#include <weft/nn/quantize.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#pragma GCC visibility push(default)
namespace weft::nn {

/// For Linear.
struct LinearOptions {
  /// Whether there is a bias.
  bool bias = true;
};

/// linear(), with a weight and a bias that are learned.
struct Linear : Hookable {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  /// [out_features, in_features].
  Parameter weight;
  /// [out_features], or undefined.
  Parameter bias;
  /// After quantize() it holds the weight, and `weight` is undefined. Otherwise it is null.
  std::shared_ptr<QuantizedWeight> quantized;
  WEFT_MEMBERS(weight, bias, quantized)
};

/// For Embedding.
struct EmbeddingLayerOptions {
  /// This row starts as zeros, and gets no gradient. Negative ones count from the end.
  std::optional<std::int64_t> padding_idx = std::nullopt;
};

/// Looks up a row for each index.
struct Embedding : Hookable {
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
            const EmbeddingLayerOptions& options = {});
  Tensor operator()(const Tensor& indices) const;

  /// The row that gets no gradient.
  std::optional<std::int64_t> padding_idx;
  /// [num_embeddings, embedding_dim].
  Parameter weight;
  /// After quantize() it holds the weight, and `weight` is undefined. Otherwise it is null.
  std::shared_ptr<QuantizedWeight> quantized;
  WEFT_MEMBERS(weight, quantized)
};

/// What the dropout layers share. They do nothing in eval mode.
struct DropoutBase : Hookable {
  DropoutBase() = default;
  explicit DropoutBase(double probability);

  /// The chance of a zero.
  double p = 0.5;
};

/// dropout(), as a module.
struct Dropout : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const {
    return hooked(input, dropout(input, p, {is_training()}));
  }
};

/// dropout1d(), as a module.
struct Dropout1d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const {
    return hooked(input, dropout1d(input, p, {is_training()}));
  }
};

/// dropout2d(), as a module.
struct Dropout2d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const {
    return hooked(input, dropout2d(input, p, {is_training()}));
  }
};

/// dropout3d(), as a module.
struct Dropout3d : DropoutBase {
  using DropoutBase::DropoutBase;
  Tensor operator()(const Tensor& input) const {
    return hooked(input, dropout3d(input, p, {is_training()}));
  }
};

/// Gives its input: a placeholder.
struct Identity : Hookable {
  Tensor operator()(const Tensor& input) const { return hooked(input, input); }
};

/// Unlike Tensor::flatten(), it keeps the batch dimension by default.
struct Flatten : Hookable {
  Flatten() = default;
  explicit Flatten(std::int64_t start, std::int64_t end = -1) : start_dim(start), end_dim(end) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, input.flatten(start_dim, end_dim));
  }

  /// The first dimension that is merged.
  std::int64_t start_dim = 1;
  /// The last.
  std::int64_t end_dim = -1;
};

/// unflatten(), as a module.
struct Unflatten : Hookable {
  Unflatten(std::int64_t which, Shape sizes) : dim(which), unflattened_size(std::move(sizes)) {}
  Tensor operator()(const Tensor& input) const;

  /// The dimension that is cut.
  std::int64_t dim;
  /// The sizes of its pieces. One may be -1.
  Shape unflattened_size;
};

/// pixel_shuffle(), as a module.
struct PixelShuffle : Hookable {
  explicit PixelShuffle(std::int64_t factor) : upscale_factor(factor) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, pixel_shuffle(input, upscale_factor));
  }

  /// Multiplies the height and the width.
  std::int64_t upscale_factor;
};

/// pixel_unshuffle(), as a module.
struct PixelUnshuffle : Hookable {
  explicit PixelUnshuffle(std::int64_t factor) : downscale_factor(factor) {}
  Tensor operator()(const Tensor& input) const {
    return hooked(input, pixel_unshuffle(input, downscale_factor));
  }

  /// Divides the height and the width.
  std::int64_t downscale_factor;
};

/// pad() of an image, as a module.
template <PadMode Mode>
struct Pad2d : Hookable {
  /// `{left, right, top, bottom}`, or one amount for all four.
  explicit Pad2d(Sizes amounts) : padding(std::move(amounts)) {}
  Tensor operator()(const Tensor& input) const {
    if (padding.size() != 1) return hooked(input, pad(input, padding, {.mode = Mode}));
    return hooked(input,
                  pad(input, {padding[0], padding[0], padding[0], padding[0]}, {.mode = Mode}));
  }

  /// As it was given.
  Sizes padding;
};
/// Pads with zeros.
using ZeroPad2d = Pad2d<PadMode::Constant>;
/// Pads with a mirror image.
using ReflectionPad2d = Pad2d<PadMode::Reflect>;
/// Pads with the edge.
using ReplicationPad2d = Pad2d<PadMode::Replicate>;
/// Pads with the opposite side.
using CircularPad2d = Pad2d<PadMode::Circular>;

}  // namespace weft::nn
#pragma GCC visibility pop
