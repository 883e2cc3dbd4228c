// Choosing the next token from its logits.
#pragma once

#include <cstdint>
#include <random>
#include <span>

#include "bpe.h"

namespace llm {

// They apply in this order, as in the transformers library.
struct Sampling {
  // Divides the logits. 0 always takes the likeliest token.
  double temperature = 0;
  // Only this many of the likeliest tokens are drawn from. 0 is all.
  std::int64_t top_k = 0;
  // Of those, only the fewest whose probabilities add up to this much.
  double top_p = 1;
};

// On the host, where the text is wanted anyway, and where a few of the largest need no sort.
Token sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random);

}  // namespace llm
