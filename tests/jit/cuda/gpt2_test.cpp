// The training step of the benchmark's full-size GPT-2, with one of its twelve layers.
#include "examples/gpt2/model.h"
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
  // Four projections, two products of attention and the logits, each with two gradients.
  EXPECT_EQ(counted.matmuls, 7 * 3);
  EXPECT_GT(counted.kernels, 0);
}

}  // namespace
}  // namespace weft::test
