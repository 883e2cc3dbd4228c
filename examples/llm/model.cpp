#include "model.h"

#include <weft/weft.h>

#include <algorithm>

namespace llm {

using namespace weft;

namespace {

// Turns feature i of each head with feature i + head_dim / 2. It takes [batch, position, feature],
// and gives [batch, head, position, feature].
Tensor rotated_heads(const Tensor& x, const Positions& positions) {
  const Tensor halves = unflatten(x, 2, {-1, 2, positions.cos.size(-1)});
  return (halves * positions.cos + flip(halves, {3}) * positions.sin).flatten(3).transpose(1, 2);
}

}  // namespace

Tensor Projection::operator()(const Tensor& x) const {
  Tensor y = Linear::operator()(x);
  if (!lora_A || !lora_B) return y;
  const Tensor change = (*lora_B)((*lora_A)(x.to(lora_A->weight.dtype())) * lora_scale);
  return (y + change).to(y.dtype());
}

Attention::Attention(const Config& config)
    : head_dim(config.head_dim),
      q_proj(config.hidden_size, config.num_attention_heads * head_dim, config.attention_bias),
      k_proj(config.hidden_size, config.num_key_value_heads * head_dim, config.attention_bias),
      v_proj(config.hidden_size, config.num_key_value_heads * head_dim, config.attention_bias),
      o_proj(config.num_attention_heads * head_dim, config.hidden_size, config.attention_bias) {}

Tensor Attention::operator()(const Tensor& x, const Positions& positions,
                             const LayerCache* cache) const {
  Tensor query = rotated_heads(q_proj(x), positions);
  Tensor key = rotated_heads(k_proj(x), positions);
  Tensor value = unflatten(v_proj(x), 2, {-1, head_dim}).transpose(1, 2);

  const std::int64_t start = positions.start;
  const std::int64_t count = x.size(1);
  if (cache != nullptr) {
    cache->keys.narrow(2, start, count).copy_(key);
    cache->values.narrow(2, start, count).copy_(value);
  }
  AttentionOptions options{.is_causal = start == 0 && !positions.wants_only_last,
                           .enable_gqa = true};
  if (start > 0) {
    key = cache->keys.narrow(2, 0, start + count);
    value = cache->values.narrow(2, 0, start + count);
  }
  if (positions.wants_only_last) {
    query = query.narrow(2, count - 1, 1);
  } else if (start > 0 && count > 1) {
    const Tensor places = arange(start + count, {.device = x.device()});
    options.attn_mask = places <= places.narrow(0, start, count).unsqueeze(1);
  }
  return o_proj(
      scaled_dot_product_attention(query, key, value, options).transpose(1, 2).flatten(2));
}

Mlp::Mlp(const Config& config)
    : gate_proj(config.hidden_size, config.intermediate_size, config.mlp_bias),
      up_proj(config.hidden_size, config.intermediate_size, config.mlp_bias),
      down_proj(config.intermediate_size, config.hidden_size, config.mlp_bias) {}

Tensor Mlp::operator()(const Tensor& x) const {
  const Tensor gate = silu(gate_proj(x));
  return down_proj(gate * up_proj(x));
}

Layer::Layer(const Config& config)
    : input_layernorm(config.hidden_size, {.eps = config.rms_norm_eps}),
      self_attn(config),
      post_attention_layernorm(config.hidden_size, {.eps = config.rms_norm_eps}),
      mlp(config) {}

Tensor Layer::operator()(Tensor x, const Positions& positions, const LayerCache* cache) const {
  const Tensor attended = self_attn(input_layernorm(x), positions, cache);
  x = (positions.wants_only_last ? x.slice(1, -1) : x) + attended;
  return x + mlp(post_attention_layernorm(x));
}

Decoder::Decoder(const Config& config)
    : embed_tokens(config.vocab_size, config.hidden_size),
      norm(config.hidden_size, {.eps = config.rms_norm_eps}),
      frequencies(tensor(config.rope_frequencies), {.persistent = false}) {
  layers.reserve(config.num_hidden_layers);
  for (std::int64_t i = 0; i < config.num_hidden_layers; ++i) layers.emplace_back(config);
}

Tensor Decoder::operator()(const Tensor& ids, const Cache* cache) const {
  Tensor x = embed_tokens(ids);
  const std::int64_t start = cache != nullptr ? cache->length : 0;
  const Tensor places = arange(start, start + ids.size(1), {.device = ids.device()});
  const Tensor angles = places.reshape({-1, 1, 1, 1}) * frequencies;
  Positions positions{start, cos(angles).to(x.dtype()),
                      sin(cat({-angles, angles}, 2)).to(x.dtype())};
  for (std::size_t i = 0; i < layers.size(); ++i) {
    positions.wants_only_last = cache != nullptr && ids.size(1) > 1 && i + 1 == layers.size();
    x = layers[i](x, positions, cache != nullptr ? &cache->layers[i] : nullptr);
  }
  return x;
}

Model::Model(const Config& sizes)
    : config(sizes), model(sizes), lm_head(sizes.hidden_size, sizes.vocab_size, {.bias = false}) {
  if (config.tie_word_embeddings) lm_head.weight = model.embed_tokens.weight;
}

Tensor Model::operator()(const Tensor& ids) const {
  config.check_length(ids.size(1));
  return lm_head(model.norm(model(ids, nullptr)));
}

Tensor Model::loss(const Tensor& ids) const {
  const Tensor logits = (*this)(ids.slice(1, 0, -1)).to(DType::Float32);
  return cross_entropy(logits.flatten(0, 1), ids.slice(1, 1).flatten());
}

void Model::reserve(Cache& cache, std::int64_t batch, std::int64_t length) const {
  config.check_length(length);
  const std::int64_t room = cache.layers.empty() ? 0 : cache.layers[0].keys.size(2);
  if (length <= room) return;
  const Shape shape{batch, config.num_key_value_heads,
                    std::clamp(2 * room, length, config.max_position_embeddings), config.head_dim};
  cache.layers.resize(model.layers.size());
  for (LayerCache& layer : cache.layers) {
    for (Tensor* old : {&layer.keys, &layer.values}) {
      const Tensor larger = model.norm.weight.new_zeros(shape);
      if (room > 0) larger.narrow(2, 0, room).copy_(*old);
      *old = larger;
    }
  }
}

Tensor Model::decode(const Tensor& ids, Cache& cache) const {
  const NoGradGuard no_grad;
  reserve(cache, ids.size(0), cache.length + ids.size(1));
  Tensor logits = lm_head(model.norm(model(ids, &cache).squeeze(1)));
  cache.length += ids.size(1);
  return logits;
}

}  // namespace llm
