// The functions that neural networks are made of, as in torch.nn.functional. An optional tensor
// is left out by passing an undefined one, `{}`.
#pragma once

#include <weft/conv.h>
#include <weft/tensor.h>

#include <cstdint>

namespace weft {

/// max(input, 0). NaN stays NaN.
Tensor relu(const Tensor& input);
Tensor softmax(const Tensor& input, std::int64_t dim);
Tensor log_softmax(const Tensor& input, std::int64_t dim);

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

struct BatchNormOptions {
  /// Normalises with the batch's statistics, and moves the running ones towards them.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of `input` [N, C, ...]. The other tensors are [C]. The running
/// statistics are optional in training, where they are updated in place.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

struct DropoutOptions {
  /// When false, the input is returned as it is.
  bool training = true;
};

/// Zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p = 0.5, const DropoutOptions& options = {});

/// How a loss combines its elements.
enum class Reduction : std::uint8_t { None, Mean, Sum };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
};

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct NllLossOptions {
  /// One for each class. The mean is weighted too.
  Tensor weight = {};
  /// A target with this value counts for nothing.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
};

/// As cross_entropy() with class indices, for an `input` of log-probabilities.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

struct CrossEntropyOptions {
  /// One for each class. With class indices, the mean is weighted too.
  Tensor weight = {};
  /// A target with this value counts for nothing.
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::Mean;
  /// The share of each target that is spread evenly over the classes.
  double label_smoothing = 0;
};

/// `input` holds logits, [C], [N, C] or [N, C, ...]. `target` holds class indices, with that shape
/// less C, or probabilities, with that shape. An index out of range throws no later than the next
/// read of a result, and in-place updates that follow it in a jitted function do nothing.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});

}  // namespace weft
