// Continuing a text, a token at a time.
#pragma once

#include <weft/jit.h>

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "bpe.h"
#include "model.h"
#include "sampling.h"

namespace llm {

class Generator {
 public:
  using Step = weft::Jitted<std::function<Tensor(const Tensor&, Cache&)>>;

  // `model` must outlive it.
  explicit Generator(const Model& model, const Sampling& sampling = {}, std::uint64_t seed = 0);

  // Begins a new text, with room for `expected` tokens in all. The cache grows if there are more.
  void restart(std::int64_t expected = 0);
  // Appends `tokens` to the text, and draws the token that follows them.
  Token next(const Tokens& tokens);

  // Those that the last token was drawn from.
  const std::vector<float>& logits() const { return logits_; }
  const Step& step() const { return step_; }

 private:
  const Model& model_;
  Sampling sampling_;
  std::mt19937_64 random_;
  Cache cache_;
  Step step_;
  std::vector<float> logits_;
};

}  // namespace llm
