/// @file
/// Multi-head attention, as a module.
#pragma once

#include <weft/module.h>
#include <weft/nn/basic.h>

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace weft::nn {

/// For the constructor of MultiheadAttention.
struct MultiheadAttentionOptions {
  /// On the attention weights, in training.
  double dropout = 0;
  /// Whether the projections have biases.
  bool bias = true;
  /// Appends a learned key and value to each sequence.
  bool add_bias_kv = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  /// The features of the keys. By default, `embed_dim`.
  std::optional<std::int64_t> kdim = std::nullopt;
  /// Those of the values, likewise.
  std::optional<std::int64_t> vdim = std::nullopt;
  /// Whether inputs and the output are [N, length, features] rather than [length, N, features].
  bool batch_first = false;
};

/// A real mask is added to the scores. A bool one is true where attention is not allowed, which is
/// the opposite of scaled_dot_product_attention()'s.
struct MultiheadAttentionCallOptions {
  /// [N, S].
  Tensor key_padding_mask = {};
  /// Whether the result has the attention weights. They take memory that is quadratic in the
  /// length.
  bool need_weights = true;
  /// [L, S] or [N * num_heads, L, S].
  Tensor attn_mask = {};
  /// Whether the weights are averaged over the heads.
  bool average_attn_weights = true;
  /// Without an `attn_mask`, query i attends to keys 0 to i only.
  bool is_causal = false;
};

/// What MultiheadAttention gives.
struct AttentionResult {
  /// With the query's shape.
  Tensor output;
  /// [N, L, S] or [N, num_heads, L, S]. Undefined without `need_weights`.
  Tensor weights;
};

/// Attention from L queries to S keys, in each of N sequences. Inputs may also lack N.
struct MultiheadAttention : Module {
  MultiheadAttention(std::int64_t features, std::int64_t heads,
                     const MultiheadAttentionOptions& options = {});
  AttentionResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const MultiheadAttentionCallOptions& options = {}) const;

  /// @name Settings
  /// As they were given: see MultiheadAttentionOptions.
  /// @{
  std::int64_t embed_dim;
  std::int64_t num_heads;
  double dropout;
  bool add_zero_attn;
  bool batch_first;
  /// @}
  /// The next three, stacked. They exist instead when `kdim` or `vdim` is not `embed_dim`.
  Parameter in_proj_weight;
  /// [embed_dim, embed_dim].
  Parameter q_proj_weight;
  /// [embed_dim, kdim].
  Parameter k_proj_weight;
  /// [embed_dim, vdim].
  Parameter v_proj_weight;
  /// [3 * embed_dim], for the query, the key and the value.
  Parameter in_proj_bias;
  /// The key that `add_bias_kv` appends.
  Parameter bias_k;
  /// Its value.
  Parameter bias_v;
  /// Applied to the heads, side by side.
  Linear out_proj;
  WEFT_MEMBERS(in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k,
               bias_v, out_proj)
};

}  // namespace weft::nn
#pragma GCC visibility pop
