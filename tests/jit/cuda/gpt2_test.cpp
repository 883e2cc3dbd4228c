// GPT-2's training step. The full size is the benchmark's, with one of its twelve layers.
#include "examples/gpt2/model.h"
#include "frontend/tensor/jit_state.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

TEST(Gpt2, AFullSizeLayerCompilesAndIsReplayed) {
  WEFT_SIMULATED_ONLY();
  gpt2::Model net({.n_layer = 1, .dropout = 0});
  const Tensor ids = zeros({8, 1024}, {.dtype = DType::Int64});
  const sim::DryRun dry_run;
  net.to(gpu());
  optim::AdamW optimizer(net.parameters());
  const auto step = jit([&](const Tensor& input, const Tensor& labels) {
    optimizer.zero_grad();
    const AutocastGuard autocast(DType::BFloat16);
    const Tensor loss = cross_entropy(net(input).flatten(0, 1), labels.flatten());
    loss.backward();
    optimizer.step();
    return loss;
  });
  const Tensor input = ids.to(gpu());
  const Tensor labels = ids.to(gpu());
  for (int i = 0; i < 2; ++i) step(input, labels).item<float>();
  const sim::Counters before = sim::counters();
  step(input, labels).item<float>();
  const sim::Counters counted = sim::counters() - before;
  EXPECT_EQ(counted.replays, 1);
  // Four projections and the logits, each with two gradients. Attention has 8 blocks of queries in
  // each of 2 turns, with 3 products forward and 8 backward.
  EXPECT_EQ(counted.matmuls, 5 * 3 + 8 * 2 * (3 + 8));
  EXPECT_GT(counted.kernels, 0);

  // No matrix has the vocabulary's odd size, every bias is added by its matmul, and nothing is as
  // large as the logits would be in float32.
  const std::string report = step.explain();
  for (const char* unwanted : {"m=50257", "n=50257", "k=50257", "to float32"}) {
    EXPECT_EQ(report.find(unwanted), std::string::npos) << report;
  }
  for (const ir::LaunchReport& launch : detail::last_report(step).launches) {
    EXPECT_LT(launch.bytes_written, sizeof(float) * ids.numel() * 50'257) << launch.name;
  }
}

// Its queries, keys and values are slices of one projection.
TEST(Gpt2, ATunedStepHasCudnnsAttentionInsideItsGraph) {
  WEFT_SIMULATED_ONLY();
  const ScopedTuning tuning(true);
  gpt2::Model net(
      {.vocab_size = 8, .n_positions = 12, .n_embd = 16, .n_layer = 1, .n_head = 2, .dropout = 0});
  net.to(gpu());
  const auto step = jit([&](const Tensor& ids) {
    const AutocastGuard autocast(DType::BFloat16);
    return autograd::grad({net(ids).square().sum()}, net.parameters());
  });
  const Tensor ids = zeros({2, 12}, {.dtype = DType::Int64}).to(gpu());
  step(ids);
  const sim::Counters before = sim::counters();
  step(ids);
  EXPECT_EQ((sim::counters() - before).replays, 1);
  // The gradient's. So short a forward pass may go to the kernel for few queries.
  EXPECT_GE((sim::counters() - before).fused_graphs, 1) << step.explain();
}

}  // namespace
}  // namespace weft::test
