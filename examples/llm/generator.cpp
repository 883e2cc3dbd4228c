#include "generator.h"

#include <weft/from_host.h>

#include <span>

namespace llm {

Generator::Generator(const Model& model, const Sampling& sampling, std::uint64_t seed)
    : model_(model),
      sampling_(sampling),
      random_(seed),
      step_(weft::jit(std::function([&model](const Tensor& ids, Cache& cache) {
        return model.decode(ids, cache).to(weft::DType::Float32);
      }))),
      logits_(model.config.vocab_size) {}

void Generator::restart(std::int64_t expected) {
  cache_.length = 0;
  model_.reserve(cache_, 1, expected);
}

Token Generator::next(const Tokens& tokens) {
  if (tokens.empty()) throw weft::Error("the prompt has no tokens");
  // Outside the step, whose program then stays the same when the cache grows.
  model_.reserve(cache_, 1, cache_.length + std::ssize(tokens));
  const Tensor ids = weft::from_host(tokens.data(), {1, tokens.size()}, weft::DType::Int64,
                                     {.device = model_.device()});
  step_(ids, cache_).copy_to(std::span(logits_));
  return sample(logits_, sampling_, random_);
}

}  // namespace llm
