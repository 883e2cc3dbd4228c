// GPT-2, with the names that the transformers library gives its tensors.
#pragma once

#include <weft/jit.h>
#include <weft/nn.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

namespace gpt2 {

using weft::Tensor;
namespace nn = weft::nn;

// By default, distilgpt2.
struct Config {
  std::int64_t vocab_size = 50257;
  std::int64_t n_positions = 1024;
  std::int64_t n_embd = 768;
  std::int64_t n_layer = 6;
  std::int64_t n_head = 12;
  double dropout = 0.1;
};

// One layer's keys and values, [batch, head, capacity, feature], of which `length` positions are
// filled. The shapes never change, so every token runs the same program.
struct LayerCache {
  Tensor keys;
  Tensor values;
  std::int64_t length = 0;
};
using Cache = std::vector<LayerCache>;

// A linear layer whose weight is [in, out], as the checkpoints have it.
struct Projection : nn::Module {
  Projection(std::int64_t in, std::int64_t out);
  Tensor operator()(const Tensor& x) const { return weft::linear(x, weight.t(), bias); }

  nn::Parameter weight;
  nn::Parameter bias;
  WEFT_MEMBERS(weight, bias)
};

struct Attention : nn::Module {
  explicit Attention(const Config& config);
  // With a cache, `x` continues the sequence in it.
  Tensor operator()(const Tensor& x, LayerCache* cache) const;

  std::int64_t heads;
  double dropout;
  Projection c_attn;
  Projection c_proj;
  WEFT_MEMBERS(c_attn, c_proj)
};

struct Mlp : nn::Module {
  explicit Mlp(std::int64_t width) : c_fc(width, 4 * width), c_proj(4 * width, width) {}
  Tensor operator()(const Tensor& x) const;

  Projection c_fc;
  Projection c_proj;
  WEFT_MEMBERS(c_fc, c_proj)
};

struct Block : nn::Module {
  explicit Block(const Config& config);
  Tensor operator()(Tensor x, LayerCache* cache) const;

  nn::LayerNorm ln_1;
  Attention attn;
  nn::LayerNorm ln_2;
  Mlp mlp;
  nn::Dropout drop;
  WEFT_MEMBERS(ln_1, attn, ln_2, mlp, drop)
};

// Token ids are [batch, length].
struct Model : nn::Module {
  explicit Model(const Config& sizes = {});

  // The logits of the token after each one: [batch, length, vocab_size].
  Tensor operator()(const Tensor& ids) const;
  // The mean cross-entropy of each token but the first, given those before it.
  Tensor loss(const Tensor& ids) const;

  Cache make_cache(std::int64_t batch, std::int64_t capacity) const;
  // Appends `ids` to the cache, and gives the logits of the next token: [batch, vocab_size].
  Tensor decode(const Tensor& ids, Cache& cache) const;

  Config config;
  // Also the output layer's weight.
  nn::Embedding wte;
  nn::Embedding wpe;
  nn::Dropout drop;
  std::vector<Block> h;
  nn::LayerNorm ln_f;
  WEFT_MEMBERS(wte, wpe, drop, h, ln_f)

 private:
  Tensor features(const Tensor& ids, Cache* cache) const;
};

// A model in eval mode, from the model.safetensors of any size of GPT-2.
Model load(const std::filesystem::path& checkpoint);

struct Sampling {
  // Divides the logits. 0 always takes the likeliest token.
  double temperature = 0;
  // Only this many of the likeliest tokens are drawn from.
  std::int64_t top_k = 50;
};

class Generator {
 public:
  using Step = std::function<Tensor(const Tensor&, Cache&)>;

  // `model` must outlive it.
  explicit Generator(const Model& model, const Sampling& sampling = {});

  // The `count` tokens after `prompt`. It takes one program for the prompt, and one for the rest.
  Tensor operator()(const Tensor& prompt, std::int64_t count) const;

  const weft::Jitted<Step>& step() const { return step_; }

 private:
  const Model& model_;
  weft::Jitted<Step> step_;
};

}  // namespace gpt2
