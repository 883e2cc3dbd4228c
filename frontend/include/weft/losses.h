/// @file
/// Losses, as in torch.nn.functional.
#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <source_location>

#pragma GCC visibility push(default)
namespace weft {

/// How a loss combines its elements. BatchMean, the sum over the size of the first dimension, is
/// for kl_div() only.
enum class Reduction : std::uint8_t { None, Mean, Sum, BatchMean };

/// For mse_loss() and l1_loss().
struct LossOptions {
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
};

/// The squared error. An input and a target of different shapes are broadcast, with one warning for
/// each combination of numbers of dimensions. The same holds for l1_loss(), smooth_l1_loss() and
/// huber_loss().
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
/// The absolute error.
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// For smooth_l1_loss().
struct SmoothL1LossOptions {
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
  /// The error at which the parabola gives way to a line.
  double beta = 1;
};

/// l1_loss(), with its corner replaced by a parabola for errors below `beta`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossOptions& options = {});

/// For huber_loss().
struct HuberLossOptions {
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
  /// The error at which the parabola gives way to a line.
  double delta = 1;
};

/// `delta` times smooth_l1_loss() with that `beta`.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});

/// For binary_cross_entropy().
struct BinaryCrossEntropyOptions {
  /// Multiplies each element's loss, and broadcasts to the input.
  Tensor weight = {};
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
};

/// `input` and `target` are probabilities of one shape. Logarithms are cut off at -100. A value
/// outside 0 to 1 is an error.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

/// For binary_cross_entropy_with_logits().
struct BinaryCrossEntropyWithLogitsOptions {
  /// Multiplies each element's loss, and broadcasts to the input.
  Tensor weight = {};
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
  /// Likewise, but only the part that a target of 1 gives.
  Tensor pos_weight = {};
};

/// binary_cross_entropy() of sigmoid(input), accurate for logits of any size.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsOptions& options = {});

/// For kl_div().
struct KlDivOptions {
  /// BatchMean gives the divergence as it is defined.
  Reduction reduction = Reduction::Mean;
  /// Whether the target holds log-probabilities too.
  bool log_target = false;
};

/// target * (log(target) - input), for an `input` of log-probabilities. As in PyTorch, it warns
/// once about Reduction::Mean.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

/// For nll_loss().
struct NllLossOptions {
  /// One for each class. The mean is weighted too.
  Tensor weight = {};
  /// A target with this value counts for nothing.
  std::int64_t ignore_index = -100;
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
};

/// As cross_entropy() with class indices, for an `input` of log-probabilities.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});

/// For cross_entropy().
struct CrossEntropyOptions {
  /// One for each class. With class indices, the mean is weighted too.
  Tensor weight = {};
  /// A target with this value counts for nothing.
  std::int64_t ignore_index = -100;
  /// How the elements' losses are combined.
  Reduction reduction = Reduction::Mean;
  /// The share of each target that is spread evenly over the classes.
  double label_smoothing = 0;
};

/// `input` holds logits, [C], [N, C] or [N, C, ...]. `target` holds class indices, with that shape
/// less C, or probabilities, with that shape. An index that is out of range is an error, and
/// nothing that follows it in a jitted function takes effect.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});

/// For ctc_loss().
struct CtcLossOptions {
  /// The class that stands for no label.
  std::int64_t blank = 0;
  /// Mean first divides each loss by its target's length.
  Reduction reduction = Reduction::Mean;
  /// Whether a target that its input is too short for gives 0, and not infinity.
  bool zero_infinity = false;
};

/// The connectionist temporal classification loss of `log_probs` [T, N, C] and integer lengths [N].
/// `targets` is [N, S], or all the targets end to end; then the greatest length is read, which
/// inside `jit` is a break. One sequence may leave out N. The gradient is the true one even if
/// `log_probs` does not come from log_softmax().
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options = {},
                std::source_location at = std::source_location::current());

}  // namespace weft
#pragma GCC visibility pop
