#include "sampling.h"

#include <weft/error.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

namespace llm {
namespace {

struct Choice {
  // First a logit, and then in proportion to a probability.
  double weight;
  Token token;
};

bool is_likelier(const Choice& a, const Choice& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
}

Token likeliest(std::span<const float> logits) {
  Token best = 0;
  float largest = -std::numeric_limits<float>::infinity();
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= largest) continue;
    largest = logits[best = token];
    if (std::isnan(largest)) break;
  }
  if (std::isfinite(largest)) return best;
  throw weft::Error("the model's logits are not finite; its weights may be damaged");
}

double total_weight(std::span<const Choice> choices) {
  return std::transform_reduce(choices.begin(), choices.end(), 0.0, std::plus(),
                               std::mem_fn(&Choice::weight));
}

// Sorts ever longer runs of the likeliest, since a few tokens usually hold nearly all the weight.
void keep_nucleus(std::vector<Choice>& choices, double top_p) {
  double missing = top_p * total_weight(choices);
  auto sorted = choices.begin();
  for (auto last = choices.begin(); last != choices.end(); ++last) {
    if (last == sorted) {
      sorted += std::min(64 + 8 * (last - choices.begin()), choices.end() - last);
      std::partial_sort(last, sorted, choices.end(), is_likelier);
    }
    missing -= last->weight;
    if (missing <= 0) return choices.resize(last - choices.begin() + 1);
  }
}

}  // namespace

Token sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random) {
  const Token best = likeliest(logits);
  if (sampling.temperature == 0) return best;

  std::vector<Choice> choices(logits.size());
  for (Token token = 0; token < std::ssize(logits); ++token)
    choices[token] = {logits[token], token};
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(choices)) {
    std::partial_sort(choices.begin(), choices.begin() + sampling.top_k, choices.end(),
                      is_likelier);
    choices.resize(sampling.top_k);
  }
  for (Choice& choice : choices) {
    choice.weight = std::exp((choice.weight - logits[best]) / sampling.temperature);
  }
  if (sampling.top_p < 1) keep_nucleus(choices, sampling.top_p);

  double left = std::uniform_real_distribution(0.0, total_weight(choices))(random);
  for (const Choice& choice : choices) {
    left -= choice.weight;
    if (left < 0) return choice.token;
  }
  return best;  // The sums differed by rounding.
}

}  // namespace llm
