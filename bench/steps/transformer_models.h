// The networks of transformer_models.py.
#pragma once

#include <weft/weft.h>

#include <cstdint>
#include <vector>

namespace weft::bench {

// Each operand, and the result, is [batch, length, heads * features].
inline Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                     std::int64_t heads) {
  const auto split = [&](const Tensor& x) { return x.unflatten(2, {heads, -1}).transpose(1, 2); };
  const Tensor mixed = scaled_dot_product_attention(split(query), split(key), split(value));
  return mixed.transpose(1, 2).flatten(2);
}

struct SelfAttention : nn::Module {
  SelfAttention(std::int64_t width, std::int64_t num_heads)
      : heads(num_heads), qkv(width, 3 * width), proj(width, width) {}

  Tensor operator()(const Tensor& x) const {
    const std::vector<Tensor> parts = qkv(x).chunk(3, 2);
    return proj(attend(parts[0], parts[1], parts[2], heads));
  }

  std::int64_t heads;
  nn::Linear qkv;
  nn::Linear proj;
  WEFT_MEMBERS(qkv, proj)
};

inline nn::Sequential feed_forward(std::int64_t width) {
  return nn::Sequential(nn::Linear(width, 4 * width), nn::GELU(), nn::Linear(4 * width, width));
}

struct VitSmall : nn::Module {
  static constexpr std::int64_t kWidth = 384;

  struct Block : nn::Module {
    Tensor operator()(const Tensor& input) const {
      const Tensor x = input + attn(norm1(input));
      return x + mlp(norm2(x));
    }

    nn::LayerNorm norm1{kWidth};
    SelfAttention attn{kWidth, 6};
    nn::LayerNorm norm2{kWidth};
    nn::Sequential mlp = feed_forward(kWidth);
    WEFT_MEMBERS(norm1, attn, norm2, mlp)
  };

  VitSmall() {
    for (int i = 0; i < 12; ++i) blocks.append(Block());
  }

  Tensor operator()(const Tensor& images) const {
    const Tensor patches = patch_embed(images).flatten(2).transpose(1, 2);
    const Tensor tokens = cat({cls_token.expand({images.size(0), 1, kWidth}), patches}, 1);
    return head(norm(blocks(tokens + pos_embed)).select(1, 0));
  }

  nn::Parameter cls_token{zeros({1, 1, kWidth})};
  nn::Parameter pos_embed{zeros({1, 197, kWidth})};
  nn::Conv2d patch_embed{3, kWidth, 16, {.stride = 16}};
  nn::Sequential blocks;
  nn::LayerNorm norm{kWidth};
  nn::Linear head{kWidth, 1000};
  WEFT_MEMBERS(cls_token, pos_embed, patch_embed, blocks, norm, head)
};

struct TextEncoder : nn::Module {
  static constexpr std::int64_t kWidth = 384;

  struct Block : nn::Module {
    Tensor operator()(const Tensor& input) const {
      const Tensor x = norm1(input + proj(attend(query(input), key(input), value(input), 12)));
      return norm2(x + mlp(x));
    }

    nn::Linear query{kWidth, kWidth};
    nn::Linear key{kWidth, kWidth};
    nn::Linear value{kWidth, kWidth};
    nn::Linear proj{kWidth, kWidth};
    nn::LayerNorm norm1{kWidth};
    nn::Sequential mlp = feed_forward(kWidth);
    nn::LayerNorm norm2{kWidth};
    WEFT_MEMBERS(query, key, value, proj, norm1, mlp, norm2)
  };

  TextEncoder() {
    for (int i = 0; i < 6; ++i) blocks.append(Block());
  }

  Tensor operator()(const Tensor& ids) const {
    return blocks(norm(tokens(ids) + positions)).mean({1});
  }

  nn::Parameter positions{zeros({128, kWidth})};
  nn::Embedding tokens{30522, kWidth};
  nn::LayerNorm norm{kWidth};
  nn::Sequential blocks;
  WEFT_MEMBERS(positions, tokens, norm, blocks)
};

}  // namespace weft::bench
