// examples/gpt2's model, tiny and random. `./dev parity gpt2` runs the pretrained one.
#include <weft/sorting.h>

#include <cstdint>
#include <set>
#include <vector>

#include "examples/gpt2/model.h"
#include "tests/frontend/modes.h"

namespace weft::test {
namespace {

constexpr gpt2::Config kTiny{
    .vocab_size = 31, .n_positions = 512, .n_embd = 8, .n_layer = 1, .n_head = 2};

// With weights large enough for each token to depend on those before it.
gpt2::Model tiny_model() {
  manual_seed(0);
  gpt2::Model model(kTiny);
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.dim() == 2) parameter.detach() *= 30;
  }
  model.eval();
  return model;
}

class Gpt2 : public ModeTest {};
WEFT_JITTED_ON_EACH_DEVICE(Gpt2);

TEST_P(Gpt2, CachedDecodingEqualsTheFullPassInTwoPrograms) {
  gpt2::Model model = tiny_model();
  model.to(device());
  const NoGradGuard no_grad;
  const Tensor ids = randint(0, kTiny.vocab_size, {2, 8}).to(device());
  const Tensor full = jit(model)(ids).cpu();
  gpt2::Cache cache = model.make_cache(2, 8);
  const auto decode = jit(&gpt2::Model::decode, &model, {.error_on_break = true});
  for (std::int64_t start = 0, end = 3; end <= 8; start = end++) {
    const Tensor logits = decode(ids.slice(1, start, end).clone(), cache).cpu();
    EXPECT_TRUE(allclose(logits, full.select(1, end - 1), {.atol = 1e-4})) << end;
  }
  EXPECT_EQ(decode.stats().programs, 2);
  EXPECT_ERROR(decode(ids.slice(1, 0, 1), cache), "9 tokens do not fit in 8 positions");
}

TEST(Gpt2OnCpu, GeneratesWithoutCopyingTheCache) {
  const gpt2::Model model = tiny_model();
  const gpt2::Generator greedy(model);
  const Tensor prompt = tensor({{3, 1, 4}});
  const Tensor tokens = greedy(prompt, 500);
  EXPECT_EQ(greedy.step().stats().programs, 2);
  // The keys and values are read once. The scores add half as much, and a copy would add twice.
  const std::size_t cache_bytes = sizeof(float) * 2 * 502 * kTiny.n_embd;
  EXPECT_LT(greedy.step().stats().bytes_moved, 2 * cache_bytes) << greedy.step().explain();
  EXPECT_TRUE(equal(
      tokens, jit([&] { return model(cat({prompt, tokens}, 1)).slice(1, 2, -1).argmax({2}); })()));
}

TEST(Gpt2OnCpu, SamplesOnlyTheLikeliestTokens) {
  const gpt2::Model model = tiny_model();
  const Tensor prompts = full({200, 1}, 5);
  const gpt2::Generator sampler(model, {.temperature = 100, .top_k = 3});
  const auto drawn = sampler(prompts, 1).to_vector<std::int64_t>();
  const auto best = jit([&] { return topk(model(prompts[0].unsqueeze(0)), 3).indices; })();
  const auto allowed = best.to_vector<std::int64_t>();
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()), std::set(allowed.begin(), allowed.end()));
}

TEST(Gpt2OnCpu, FineTunesInOneProgram) {
  gpt2::Model model(kTiny);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.02});
  const Tensor ids = tensor({{3, 1, 4, 1, 5, 9}});
  const auto step = jit([&] {
    Tensor loss = model.loss(ids);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    return loss;
  });
  const auto first = step().item<float>();
  for (int i = 0; i < 60; ++i) step();
  EXPECT_LT(step().item<float>(), first / 4);
  EXPECT_EQ(step.stats().programs, 1);
}

}  // namespace
}  // namespace weft::test
