/// @file
/// The transformer of "Attention Is All You Need", and its parts. Inputs and masks are as for
/// MultiheadAttention.
#pragma once

#include <weft/activations.h>
#include <weft/nn/attention.h>
#include <weft/nn/basic.h>
#include <weft/nn/hooks.h>
#include <weft/nn/norms.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::nn {

/// For the layers of an encoder or a decoder.
struct TransformerLayerOptions {
  /// The features between the two linear layers.
  std::int64_t dim_feedforward = 2048;
  /// On the attention weights, within the feed-forward network, and after each branch.
  double dropout = 0.1;
  /// Such as `gelu`, or a lambda without captures.
  Tensor (*activation)(const Tensor&) = relu;
  /// Added to the variance in each norm.
  double layer_norm_eps = 1e-5;
  /// As MultiheadAttentionOptions::batch_first.
  bool batch_first = false;
  /// Normalises each branch's input, rather than the sum after it.
  bool norm_first = false;
  /// Whether the linear layers and the norms have biases.
  bool bias = true;
};

/// What an encoder may attend to.
struct TransformerEncoderMasks {
  /// The `attn_mask` of self-attention.
  Tensor src_mask = {};
  /// Its `key_padding_mask`.
  Tensor src_key_padding_mask = {};
  /// Needs no `src_mask`.
  bool is_causal = false;
};

/// What a decoder may attend to.
struct TransformerDecoderMasks {
  /// The `attn_mask` of self-attention.
  Tensor tgt_mask = {};
  /// That of the attention to the encoder's output.
  Tensor memory_mask = {};
  /// The `key_padding_mask` of self-attention.
  Tensor tgt_key_padding_mask = {};
  /// That of the attention to the encoder's output.
  Tensor memory_key_padding_mask = {};
  /// Makes self-attention causal, and needs no mask.
  bool tgt_is_causal = false;
  /// The same, for the attention to the encoder's output.
  bool memory_is_causal = false;
};

/// Self-attention and a feed-forward network.
struct TransformerEncoderLayer : Hookable {
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const TransformerEncoderMasks& masks = {}) const;

  /// Between the two linear layers.
  Tensor (*activation)(const Tensor&);
  /// As TransformerLayerOptions::norm_first.
  bool norm_first;
  /// @name Layers
  /// With PyTorch's names. There is a norm for each branch, in order.
  /// @{
  MultiheadAttention self_attn;
  Linear linear1;
  /// Within the feed-forward network, and after each branch.
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  /// @}
  WEFT_MEMBERS(self_attn, linear1, dropout, linear2, norm1, norm2)
};

/// Self-attention, attention to an encoder's output, and a feed-forward network.
struct TransformerDecoderLayer : Hookable {
  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory,
                    const TransformerDecoderMasks& masks = {}) const;

  /// Between the two linear layers.
  Tensor (*activation)(const Tensor&);
  /// As TransformerLayerOptions::norm_first.
  bool norm_first;
  /// @name Layers
  /// With PyTorch's names. There is a norm for each branch, in order.
  /// @{
  MultiheadAttention self_attn;
  MultiheadAttention multihead_attn;
  Linear linear1;
  /// Within the feed-forward network, and after each branch.
  Dropout dropout;
  Linear linear2;
  LayerNorm norm1;
  LayerNorm norm2;
  LayerNorm norm3;
  /// @}
  WEFT_MEMBERS(self_attn, multihead_attn, linear1, dropout, linear2, norm1, norm2, norm3)
};

/// Encoder layers in a row. Since a module cannot be copied, the stacks take a layer's arguments
/// and not a layer.
struct TransformerEncoder : Hookable {
  TransformerEncoder(std::int64_t d_model, std::int64_t nhead, std::int64_t num_layers,
                     const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const TransformerEncoderMasks& masks = {}) const;

  /// In order.
  std::vector<TransformerEncoderLayer> layers;
  /// After the last layer. There is none until one is assigned.
  std::optional<LayerNorm> norm;
  WEFT_MEMBERS(layers, norm)
};

/// Decoder layers in a row.
struct TransformerDecoder : Hookable {
  TransformerDecoder(std::int64_t d_model, std::int64_t nhead, std::int64_t num_layers,
                     const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory,
                    const TransformerDecoderMasks& masks = {}) const;

  /// In order.
  std::vector<TransformerDecoderLayer> layers;
  /// After the last layer. There is none until one is assigned.
  std::optional<LayerNorm> norm;
  WEFT_MEMBERS(layers, norm)
};

/// An encoder and a decoder, each with its final norm. Every matrix starts from xavier_uniform_().
struct Transformer : Module {
  Transformer(std::int64_t d_model, std::int64_t nhead, std::int64_t num_encoder_layers = 6,
              std::int64_t num_decoder_layers = 6, const TransformerLayerOptions& options = {});
  Tensor operator()(const Tensor& src, const Tensor& tgt,
                    const TransformerEncoderMasks& encoder_masks = {},
                    const TransformerDecoderMasks& decoder_masks = {}) const {
    return decoder(tgt, encoder(src, encoder_masks), decoder_masks);
  }

  /// [size, size], with -inf above the diagonal and 0 elsewhere.
  static Tensor generate_square_subsequent_mask(std::int64_t size,
                                                const TensorOptions& options = {});

  /// Reads `src`.
  TransformerEncoder encoder;
  /// Reads `tgt`, and attends to the encoder's output.
  TransformerDecoder decoder;
  WEFT_MEMBERS(encoder, decoder)
};

}  // namespace weft::nn
#pragma GCC visibility pop
