// A Llama-style model, with the names that the transformers library gives its tensors.
#pragma once

#include <weft/nn.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "config.h"

namespace llm {

using weft::Tensor;
namespace nn = weft::nn;

// One layer's keys and values: [batch, head, position, feature].
struct LayerCache {
  Tensor keys;
  Tensor values;
};

// The keys and values of the `length` positions so far. The tensors have room for more.
struct Cache {
  std::vector<LayerCache> layers;
  std::int64_t length = 0;
};

// What the layers need to know of where their tokens are.
struct Positions {
  std::int64_t start;
  // Of the rotary angles: [position, 1, 1, head_dim / 2].
  Tensor cos;
  // Negated, and then as it is: [position, 1, 2, head_dim / 2].
  Tensor sin;
  // Whether the layer's result is wanted at the last position alone.
  bool wants_only_last = false;
};

// A linear layer that may have a low-rank adapter beside it.
struct Projection : nn::Linear {
  Projection(std::int64_t in, std::int64_t out, bool has_bias)
      : Linear(in, out, {.bias = has_bias}), in_features(in), out_features(out) {}
  Tensor operator()(const Tensor& x) const;

  std::int64_t in_features;
  std::int64_t out_features;
  std::optional<nn::Linear> lora_A;  // NOLINT(readability-identifier-naming): the files' names.
  std::optional<nn::Linear> lora_B;  // NOLINT(readability-identifier-naming)
  double lora_scale = 1;
  WEFT_MEMBERS_WITH_BASE(nn::Linear, lora_A, lora_B)
};

struct Attention : nn::Module {
  explicit Attention(const Config& config);
  // With a cache, `x` continues the sequence in it.
  Tensor operator()(const Tensor& x, const Positions& positions, const LayerCache* cache) const;

  std::int64_t head_dim;
  Projection q_proj;
  Projection k_proj;
  Projection v_proj;
  Projection o_proj;
  WEFT_MEMBERS(q_proj, k_proj, v_proj, o_proj)
};

struct Mlp : nn::Module {
  explicit Mlp(const Config& config);
  Tensor operator()(const Tensor& x) const;

  Projection gate_proj;
  Projection up_proj;
  Projection down_proj;
  WEFT_MEMBERS(gate_proj, up_proj, down_proj)
};

struct Layer : nn::Module {
  explicit Layer(const Config& config);
  Tensor operator()(Tensor x, const Positions& positions, const LayerCache* cache) const;

  nn::RMSNorm input_layernorm;
  Attention self_attn;
  nn::RMSNorm post_attention_layernorm;
  Mlp mlp;
  WEFT_MEMBERS(input_layernorm, self_attn, post_attention_layernorm, mlp)
};

struct Decoder : nn::Module {
  explicit Decoder(const Config& config);
  // The features of each token, before the last norm. With a cache, only those of the last token.
  Tensor operator()(const Tensor& ids, const Cache* cache) const;

  nn::Embedding embed_tokens;
  std::vector<Layer> layers;
  nn::RMSNorm norm;
  nn::Buffer frequencies;
  WEFT_MEMBERS(embed_tokens, layers, norm, frequencies)
};

// Token ids are [batch, length].
struct Model : nn::Module {
  explicit Model(const Config& sizes);

  // The logits of the token after each one: [batch, length, vocab_size].
  Tensor operator()(const Tensor& ids) const;
  // The mean cross-entropy of each token but the first, given those before it.
  Tensor loss(const Tensor& ids) const;

  // Makes room in the cache for `length` positions, if it has less.
  void reserve(Cache& cache, std::int64_t batch, std::int64_t length) const;
  // Appends `ids` to the cache, and gives the logits of the next token: [batch, vocab_size].
  Tensor decode(const Tensor& ids, Cache& cache) const;

  weft::Device device() const { return model.norm.weight.device(); }

  Config config;
  Decoder model;
  nn::Linear lm_head;
  WEFT_MEMBERS(model, lm_head)
};

}  // namespace llm
