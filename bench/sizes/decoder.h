// A Llama-style decoder of SmolLM2-135M's shape, with a cache of keys and values. Its twin is in
// models.py.
#pragma once

#include <weft/weft.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "case.h"

namespace weft::bench::decoder {

constexpr std::int64_t kVocabulary = 49'152;
constexpr std::int64_t kWidth = 576;
constexpr std::int64_t kHidden = 1536;
constexpr std::int64_t kLayers = 30;
constexpr std::int64_t kHeadWidth = 64;
constexpr std::int64_t kKeyHeads = 3;
constexpr std::int64_t kPositions = 1024;
constexpr Range kPromptLengths{112, 144};

// From [1, length, heads * kHeadWidth] to [1, heads, length, kHeadWidth].
inline Tensor split_heads(const Tensor& x) {
  return x.unflatten(2, {-1, kHeadWidth}).transpose(1, 2);
}

inline Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  const std::vector<Tensor> halves = x.chunk(2, -1);
  return x * cosines + cat({-halves[1], halves[0]}, -1) * sines;
}

struct Layer : nn::Module {
  nn::RMSNorm attention_norm{kWidth, {.eps = 1e-5}};
  nn::Linear query{kWidth, kWidth, {.bias = false}};
  nn::Linear key{kWidth, kKeyHeads * kHeadWidth, {.bias = false}};
  nn::Linear value{kWidth, kKeyHeads * kHeadWidth, {.bias = false}};
  nn::Linear out{kWidth, kWidth, {.bias = false}};
  nn::RMSNorm mlp_norm{kWidth, {.eps = 1e-5}};
  nn::Linear gate{kWidth, kHidden, {.bias = false}};
  nn::Linear up{kWidth, kHidden, {.bias = false}};
  nn::Linear down{kHidden, kWidth, {.bias = false}};
  nn::Buffer key_cache = zeros({1, kKeyHeads, kPositions, kHeadWidth});
  nn::Buffer value_cache = zeros({1, kKeyHeads, kPositions, kHeadWidth});
  WEFT_MEMBERS(attention_norm, query, key, value, out, mlp_norm, gate, up, down, key_cache,
               value_cache)

  Tensor operator()(Tensor x, std::int64_t n, const Tensor& cosines, const Tensor& sines) const {
    const std::int64_t length = x.size(1);
    Tensor h = attention_norm(x);
    key_cache.narrow(2, n - length, length).copy_(rotate(split_heads(key(h)), cosines, sines));
    value_cache.narrow(2, n - length, length).copy_(split_heads(value(h)));
    const Tensor mixed = scaled_dot_product_attention(
        rotate(split_heads(query(h)), cosines, sines), key_cache.narrow(2, 0, n),
        value_cache.narrow(2, 0, n), {.is_causal = length > 1, .enable_gqa = true});
    x = x + out(mixed.transpose(1, 2).flatten(2));
    h = mlp_norm(x);
    return x + down(silu(gate(h)) * up(h));
  }
};

// The rotary embedding's angles, [kPositions, kHeadWidth].
inline Tensor angles() {
  const Tensor frequencies = pow(100'000.0, arange(0.0, kHeadWidth, 2) / -kHeadWidth);
  return outer(arange(kPositions).to(DType::Float32), frequencies).repeat({1, 2});
}

struct Model : nn::Module {
  nn::Parameter embeddings{randn({kVocabulary, kWidth}) * 0.02};
  std::vector<Layer> layers = std::vector<Layer>(kLayers);
  nn::RMSNorm norm{kWidth, {.eps = 1e-5}};
  nn::Buffer cosines = cos(angles());
  nn::Buffer sines = sin(angles());
  WEFT_MEMBERS(embeddings, layers, norm, cosines, sines)

  // `ids` is a prompt or one more token, which brings the cache to `n` positions. Gives the logits
  // of the next token.
  Tensor operator()(const Tensor& ids, std::int64_t n) const {
    const std::int64_t length = ids.size(1);
    const Tensor new_cosines = cosines.narrow(0, n - length, length);
    const Tensor new_sines = sines.narrow(0, n - length, length);
    Tensor x = embedding(ids, embeddings);
    for (const Layer& layer : layers) x = layer(x, n, new_cosines, new_sines);
    return linear(norm(x.select(1, -1)), embeddings);
  }
};

// A size is the cache's length after the call. The tokens are drawn rather than sampled from the
// logits, so that rounding cannot send two sides through different texts.
inline Case make_case(DType dtype, Random& random) {
  const auto net = std::make_shared<Model>();
  net->to(dtype);
  const std::int64_t prompt = kPromptLengths.draw(random);
  std::vector<Shape> sizes;
  for (std::int64_t n = prompt; n <= kPositions; ++n) sizes.push_back({n});
  const auto draw = [prompt](const Shape& size, Random& source) {
    return StateDict{{"ids", draw_ids({1, size[0] == prompt ? prompt : 1}, kVocabulary, source)}};
  };
  return {net, sizes, draw,
          [net](const Input& input) { return (*net)(input.tensors.at("ids"), input.size[0]); }};
}

}  // namespace weft::bench::decoder
