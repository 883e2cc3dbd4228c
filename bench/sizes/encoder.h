// A transformer encoder that classifies padded batches of sequences. Its twin is in models.py.
#pragma once

#include <weft/weft.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "case.h"

namespace weft::bench::encoder {

constexpr std::int64_t kVocabulary = 8192;
constexpr std::int64_t kPadId = 0;
constexpr std::int64_t kWidth = 256;
constexpr std::int64_t kHeads = 4;
constexpr std::int64_t kLayers = 4;
constexpr std::int64_t kClasses = 16;
constexpr Range kBatches{2, 8};
constexpr Range kLengths{32, 192};

struct Model : nn::Module {
  nn::Embedding tokens{kVocabulary, kWidth};
  nn::Embedding positions{kLengths.most, kWidth};
  // No dropout, since the sides would draw different masks.
  nn::TransformerEncoder encoder{
      kWidth,
      kHeads,
      kLayers,
      {.dim_feedforward = 4 * kWidth, .dropout = 0, .activation = gelu, .batch_first = true}};
  nn::Linear head{kWidth, kClasses};
  WEFT_MEMBERS(tokens, positions, encoder, head)

  Tensor operator()(const Tensor& ids) const {
    const Tensor padding = ids == kPadId;
    const Tensor x = tokens(ids) + positions(arange(ids.size(1), {.device = ids.device()}));
    const Tensor features = encoder(x, {.src_key_padding_mask = padding});
    const Tensor real = (~padding).unsqueeze(2);
    return head((features * real).sum(1) / real.sum(1));
  }
};

// A size is [batch, length]. The first sequence is the longest, and the rest are at least half so.
inline StateDict draw(const Shape& size, Random& random) {
  const std::int64_t batch = size[0];
  const std::int64_t longest = size[1];
  std::vector<std::int64_t> ids(size.numel(), kPadId);
  for (std::int64_t row = 0; row < batch; ++row) {
    const std::int64_t length = row == 0 ? longest : Range{longest / 2, longest}.draw(random);
    std::generate_n(ids.begin() + row * longest, length,
                    [&] { return Range{kPadId + 1, kVocabulary - 1}.draw(random); });
  }
  return {{"ids", to_tensor(ids, size)}, {"labels", draw_ids({batch}, kClasses, random)}};
}

inline Case make_case(bool trains, Random& random) {
  const auto net = std::make_shared<Model>();
  const auto forward = [net, trains](const Input& input) {
    const Tensor logits = (*net)(input.tensors.at("ids"));
    return trains ? cross_entropy(logits, input.tensors.at("labels")) : logits;
  };
  return {net, shuffled_sizes({kBatches, kLengths}, random), draw, forward, trains};
}

}  // namespace weft::bench::encoder
