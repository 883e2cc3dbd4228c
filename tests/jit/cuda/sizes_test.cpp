// Programs whose sizes vary are replayed as graphs too.
#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

// One step of a small language model, whose attention reads the first `length` places of a cache.
class Decoder {
 public:
  static constexpr std::int64_t kWidth = 16;
  static constexpr std::int64_t kLayers = 2;

  Decoder(Device device, std::int64_t heads, std::int64_t capacity) : heads_(heads) {
    manual_seed(0);
    for (std::int64_t i = 0; i < kLayers; ++i) {
      const Shape cache = {1, heads, capacity, kWidth / heads};
      layers_.push_back({(randn({3 * kWidth, kWidth}) / 4).to(device), zeros(cache).to(device),
                         zeros(cache).to(device)});
    }
  }

  Tensor operator()(Tensor x, std::int64_t length) const {
    for (const auto& [weight, keys, values] : layers_) {
      const Tensor projected = linear(x, weight).reshape({3, heads_, 1, kWidth / heads_});
      keys.narrow(2, length - 1, 1).copy_(projected.narrow(0, 1, 1));
      values.narrow(2, length - 1, 1).copy_(projected.narrow(0, 2, 1));
      const Tensor scores =
          matmul(projected.narrow(0, 0, 1), keys.narrow(2, 0, length).transpose(2, 3));
      x = x + matmul(softmax(scores, -1), values.narrow(2, 0, length)).reshape({1, kWidth});
    }
    return x;
  }

 private:
  struct Layer {
    Tensor weight;
    Tensor keys;
    Tensor values;
  };

  std::int64_t heads_;
  std::vector<Layer> layers_;
};

// Returns what the simulated device counted.
sim::Counters decode(std::int64_t heads, std::int64_t tokens) {
  const Decoder on_gpu(gpu(), heads, 512);
  const Decoder on_host(Device::cpu(), heads, 512);
  const auto step = jit([&](const Tensor& x, std::int64_t length) { return on_gpu(x, length); });
  const sim::Counters before = sim::counters();
  for (std::int64_t length = 1; length <= tokens; ++length) {
    const Tensor x = randn({1, Decoder::kWidth});
    const double error = relative_error(step(x.to(gpu()), length), on_host(x, length));
    EXPECT_LT(error, 1e-4) << "at token " << length;
    if (testing::Test::HasFailure()) break;
  }
  return sim::counters() - before;
}

TEST(VaryingSizes, DecodingWithAGrowingCacheIsOneGraph) {
  const sim::Counters counted = decode(/*heads=*/4, /*tokens=*/500);
  if (!sim::simulated()) return;
  EXPECT_LE(counted.captures, 10);
  EXPECT_GE(counted.replays, 490);
  EXPECT_LE(counted.replays, 500);
}

TEST(VaryingSizes, SoIsDecodingWithOneHead) {
  const sim::Counters counted = decode(/*heads=*/1, /*tokens=*/40);
  if (!sim::simulated()) return;
  EXPECT_GE(counted.replays, 30);
  EXPECT_LE(counted.replays, 40);
  EXPECT_GT(counted.early_starts, 0);
}

// Its first and last matmuls have one size, and the one between them has many.
Tensor mixed_products(const Tensor& x, const Tensor& w) {
  const Tensor mixer = tanh(matmul(w, w));
  const Tensor pooled = tanh(matmul(x, mixer)).mean(0);
  return matmul(pooled * w, w);
}

TEST(VaryingSizes, OnlyCallsThatChangeRunBetweenGraphs) {
  manual_seed(0);
  const Tensor w = randn({8, 8});
  const Tensor gpu_w = w.to(gpu());
  const auto jitted = jit(mixed_products);
  const auto run = [&](std::int64_t rows) {
    const Tensor x = randn({rows, 8});
    EXPECT_LT(relative_error(jitted(x.to(gpu()), gpu_w), mixed_products(x, w)), 1e-5) << rows;
  };
  for (const std::int64_t rows : {20, 21, 22, 23, 24, 25, 26, 3000, 27}) run(rows);
  const sim::Counters before = sim::counters();
  for (const std::int64_t rows : {2999, 37, 4001}) run(rows);
  const sim::Counters counted = sim::counters() - before;
  if (!sim::simulated()) return;
  EXPECT_EQ(counted.captures, 0);
  EXPECT_EQ(counted.matmuls, 3 * 3);
  EXPECT_EQ(counted.launches, 3);
  EXPECT_EQ(counted.replays, 3 * 2);
}

// The matmul has one size, but its operand is the end of a tensor that has many.
TEST(VaryingSizes, ACallFollowsAViewThatMoves) {
  manual_seed(0);
  const auto body = [](const Tensor& x, const Tensor& w) {
    return exp(matmul(x.narrow(0, x.size(0) - 8, 8), w * 0.01));
  };
  const auto jitted = jit(body);
  const Tensor w = randn({64, 8});
  for (std::int64_t rows = 10; rows < 20; ++rows) {
    const Tensor x = randn({rows, 64});
    EXPECT_LT(relative_error(jitted(x.to(gpu()), w.to(gpu())), body(x, w)), 1e-5) << rows;
  }
}

TEST(VaryingSizes, AConvolutionalNetworkTrainsOnImagesOfManySizes) {
  const ScopedTf32 strict(kStrictFloat32);
  manual_seed(0);
  const std::vector<Tensor> weights = {randn({8, 4, 3, 3}) / 6, randn({4, 8, 1, 1}) / 3};
  const auto gradients = [](const Tensor& x, const Tensor& first, const Tensor& second) {
    const Tensor a = first.detach().requires_grad_();
    const Tensor b = second.detach().requires_grad_();
    conv2d(tanh(conv2d(x, a)), b).square().mean().backward();
    return cat({a.grad().flatten(), b.grad().flatten()});
  };
  const auto jitted = jit(gradients);
  const std::vector<Tensor> on_gpu = {weights[0].to(gpu()), weights[1].to(gpu())};
  for (std::int64_t side = 6; side < 14; ++side) {
    const Tensor x = randn({2, 4, side, 21 - side});
    EXPECT_LT(relative_error(jitted(x.to(gpu()), on_gpu[0], on_gpu[1]),
                             gradients(x, weights[0], weights[1])),
              1e-5)
        << side;
  }
}

TEST(VaryingSizes, KernelsAreRightWhileBoundsRiseAndFall) {
  manual_seed(0);
  const auto body = [](const Tensor& x, const Tensor& total) {
    const Tensor weights = softmax(x, 1);
    total.add_(weights.square().sum(0));
    return weights * total;
  };
  const auto jitted = jit(body);
  const Tensor total = zeros({40});
  const Tensor gpu_total = total.to(gpu());
  std::vector<std::int64_t> sizes = {5, 6, 7, 8, 9, 1, 300, 2, 2500, 2499};
  for (std::int64_t rows = 10; rows < 30; ++rows) sizes.push_back(rows);
  sizes.push_back(1201);
  const sim::Counters before = sim::counters();
  for (const std::int64_t rows : sizes) {
    const Tensor x = randn({rows, 40});
    EXPECT_LT(relative_error(jitted(x.to(gpu()), gpu_total), body(x, total)), 1e-5) << rows;
  }
  const sim::Counters counted = sim::counters() - before;
  if (!sim::simulated()) return;
  EXPECT_THAT(counted.captures, testing::AllOf(testing::Ge(4), testing::Le(6)));
  EXPECT_GE(counted.replays, std::ssize(sizes) - 6);
}

TEST(VaryingSizes, ThousandsLeaveMemoryFlat) {
  WEFT_SIMULATED_ONLY();
  const Tensor w = ones({8, 8}).to(gpu());
  const auto jitted = jit(mixed_products);
  const sim::DryRun dry;
  const auto run = [&](std::int64_t first, std::int64_t count) {
    for (std::int64_t i = first; i < first + count; ++i) {
      jitted(empty({10 + i * 1237 % 3001, 8}, {.device = gpu()}), w);
    }
  };
  run(0, 1000);
  const MemoryStats settled = memory_stats(gpu());
  const sim::Counters before = sim::counters();
  run(1000, 2000);
  EXPECT_EQ(memory_stats(gpu()).allocated_bytes, settled.allocated_bytes);
  EXPECT_EQ(memory_stats(gpu()).reserved_bytes, settled.reserved_bytes);
  EXPECT_EQ((sim::counters() - before).captures, 0);
  EXPECT_EQ((sim::counters() - before).modules, 0);
}

TEST(VaryingSizes, AnArenaThatOnlyJustFitsIsLaidOutExactly) {
  WEFT_SIMULATED_ONLY();
  constexpr std::int64_t kRows = 1 << 20;  // The product between its kernels takes 32 MiB.
  const Tensor w = ones({8, 8}).to(gpu());
  const auto jitted = jit(mixed_products);
  const sim::DryRun dry;
  for (std::int64_t rows = 5000; rows < 5008; ++rows)
    jitted(empty({rows, 8}, {.device = gpu()}), w);
  const Tensor x = empty({kRows, 8}, {.device = gpu()});
  empty_cache(gpu());
  const sim::MemoryLimit limit(0, std::size_t{50} << 20);
  EXPECT_NO_THROW(jitted(x, w));
}

}  // namespace
}  // namespace weft::test
