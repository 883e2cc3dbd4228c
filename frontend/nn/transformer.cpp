#include <weft/manipulation.h>
#include <weft/nn/init.h>
#include <weft/nn/transformer.h>
#include <weft/ops.h>

#include <limits>

#include "frontend/nn/construction.h"

namespace weft::nn {
namespace {

MultiheadAttention make_attention(std::int64_t d_model, std::int64_t nhead,
                                  const TransformerLayerOptions& options) {
  return {d_model,
          nhead,
          {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm make_norm(std::int64_t d_model, const TransformerLayerOptions& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

auto checked_activation(const char* layer, const TransformerLayerOptions& options) {
  if (options.activation == nullptr) fail("{}: the activation is null", layer);
  return options.activation;
}

template <typename Block>
std::vector<Block> make_layers(const char* stack, std::int64_t d_model, std::int64_t nhead,
                               std::int64_t count, const TransformerLayerOptions& options) {
  detail::check_at_least(stack, "num_layers", count, 0);
  std::vector<Block> layers;
  for (std::int64_t i = 0; i < count; ++i) layers.emplace_back(d_model, nhead, options);
  return layers;
}

template <typename Block, typename Branch>
Tensor residual(const Block& layer, const LayerNorm& norm, const Tensor& x, const Branch& branch) {
  if (layer.norm_first) return x + layer.dropout(branch(norm(x)));
  return norm(x + layer.dropout(branch(x)));
}

template <typename Block>
Tensor feed_forward(const Block& layer, const LayerNorm& norm, const Tensor& input) {
  return residual(layer, norm, input, [&](const Tensor& x) {
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(x))));
  });
}

Tensor attend(const MultiheadAttention& attention, const Tensor& x, const Tensor& source,
              const Tensor& mask, const Tensor& padding, bool is_causal) {
  const MultiheadAttentionCallOptions options{.key_padding_mask = padding,
                                              .need_weights = false,
                                              .attn_mask = mask,
                                              .is_causal = is_causal};
  return attention(x, source, source, options).output;
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : activation(checked_activation("TransformerEncoderLayer", options)),
      norm_first(options.norm_first),
      self_attn(make_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src,
                                           const TransformerEncoderMasks& masks) const {
  const Tensor mixed = residual(*this, norm1, src, [&](const Tensor& x) {
    return attend(self_attn, x, x, masks.src_mask, masks.src_key_padding_mask, masks.is_causal);
  });
  return hooked(src, feed_forward(*this, norm2, mixed));
}

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                 const TransformerLayerOptions& options)
    : activation(checked_activation("TransformerDecoderLayer", options)),
      norm_first(options.norm_first),
      self_attn(make_attention(d_model, nhead, options)),
      multihead_attn(make_attention(d_model, nhead, options)),
      linear1(d_model, options.dim_feedforward, {.bias = options.bias}),
      dropout(options.dropout),
      linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)),
      norm3(make_norm(d_model, options)) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const TransformerDecoderMasks& masks) const {
  const Tensor mixed = residual(*this, norm1, tgt, [&](const Tensor& x) {
    return attend(self_attn, x, x, masks.tgt_mask, masks.tgt_key_padding_mask, masks.tgt_is_causal);
  });
  const Tensor informed = residual(*this, norm2, mixed, [&](const Tensor& x) {
    return attend(multihead_attn, x, memory, masks.memory_mask, masks.memory_key_padding_mask,
                  masks.memory_is_causal);
  });
  return hooked(tgt, feed_forward(*this, norm3, informed));
}

TransformerEncoder::TransformerEncoder(std::int64_t d_model, std::int64_t nhead,
                                       std::int64_t num_layers,
                                       const TransformerLayerOptions& options)
    : layers(make_layers<TransformerEncoderLayer>("TransformerEncoder", d_model, nhead, num_layers,
                                                  options)) {}

Tensor TransformerEncoder::operator()(const Tensor& src,
                                      const TransformerEncoderMasks& masks) const {
  Tensor x = src;
  for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
  return hooked(src, norm ? (*norm)(x) : x);
}

TransformerDecoder::TransformerDecoder(std::int64_t d_model, std::int64_t nhead,
                                       std::int64_t num_layers,
                                       const TransformerLayerOptions& options)
    : layers(make_layers<TransformerDecoderLayer>("TransformerDecoder", d_model, nhead, num_layers,
                                                  options)) {}

Tensor TransformerDecoder::operator()(const Tensor& tgt, const Tensor& memory,
                                      const TransformerDecoderMasks& masks) const {
  Tensor x = tgt;
  for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, masks);
  return hooked(tgt, norm ? (*norm)(x) : x);
}

Transformer::Transformer(std::int64_t d_model, std::int64_t nhead, std::int64_t num_encoder_layers,
                         std::int64_t num_decoder_layers, const TransformerLayerOptions& options)
    : encoder(d_model, nhead, num_encoder_layers, options),
      decoder(d_model, nhead, num_decoder_layers, options) {
  encoder.norm = make_norm(d_model, options);
  decoder.norm = make_norm(d_model, options);
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor Transformer::generate_square_subsequent_mask(std::int64_t size,
                                                    const TensorOptions& options) {
  return triu(full({size, size}, -std::numeric_limits<double>::infinity(), options), 1);
}

}  // namespace weft::nn
