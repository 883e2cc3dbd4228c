/// @file
/// The functions that neural networks are made of, as in torch.nn.functional. An optional tensor
/// is left out by passing an undefined one, `{}`.
#pragma once

#include <weft/activations.h>
#include <weft/conv.h>
#include <weft/indexing.h>
#include <weft/interpolate.h>
#include <weft/losses.h>
#include <weft/manipulation.h>
#include <weft/norms.h>
#include <weft/tensor.h>

#include <optional>

#pragma GCC visibility push(default)
namespace weft {

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out].
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// For dropout() and its kin.
struct DropoutOptions {
  /// When false, the input is returned as it is.
  bool training = true;
};

/// Zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& input, double p = 0.5, const DropoutOptions& options = {});

/// @name Dropout of whole channels
/// `input` is [N, C, spatial...] or [C, spatial...]. As in PyTorch, dropout2d() takes three
/// dimensions to be [N, C, L].
/// @{
Tensor dropout1d(const Tensor& input, double p = 0.5, const DropoutOptions& options = {});
Tensor dropout2d(const Tensor& input, double p = 0.5, const DropoutOptions& options = {});
Tensor dropout3d(const Tensor& input, double p = 0.5, const DropoutOptions& options = {});
/// @}

/// For scaled_dot_product_attention().
struct AttentionOptions {
  /// Broadcasts to the scores, [..., heads, L, S]. A bool one is true where a query may attend, and
  /// a real one is added.
  Tensor attn_mask = {};
  /// Always applied, so pass 0 outside training.
  double dropout_p = 0;
  /// Query i attends to keys 0 to i only.
  bool is_causal = false;
  /// Multiplies the scores. By default 1 / sqrt(E).
  std::optional<double> scale = std::nullopt;
  /// Lets the key and the value have fewer heads, each shared by neighbouring query heads.
  bool enable_gqa = false;
};

/// softmax(query key^T * scale) value, for `query` [..., heads, L, E], `key` [..., heads, S, E] and
/// `value` [..., heads, S, V]. A query that may attend to nothing gives zeros.
///
/// The op is fused in both directions, and does not store its scores. Operands may be views,
/// `enable_gqa` repeats no keys or values, and keys that a causal mask hides are skipped. Dropout
/// draws what dropout() would draw for the weights. The weights are stored only for the gradient of
/// a mask, for jvp() and second derivatives, and for vmap() with dropout.
///
/// In a half type, scores and sums are float32, but the weights and their gradients may be rounded
/// to the half type. A NaN or an infinity in a masked key or value may or may not reach the result.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
