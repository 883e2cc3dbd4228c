// scaled_dot_product_attention on a GPU, against the CPU's in float64.
#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/dice.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using AttentionTensors = std::vector<Tensor>;

// Query, key, value and the output's gradient, each [batch, length, heads, features].
AttentionTensors attention_inputs(DType dtype, std::int64_t heads, std::int64_t key_heads,
                                  std::int64_t queries, std::int64_t keys, std::int64_t features,
                                  std::int64_t batch = 1) {
  const auto draw = [&](std::int64_t length, std::int64_t count) {
    return randn({batch, length, count, features}).to(dtype);
  };
  return {draw(queries, heads), draw(keys, key_heads), draw(keys, key_heads), draw(queries, heads)};
}

// The three gradients, and the output.
AttentionTensors attend_and_differentiate(const AttentionTensors& x,
                                          const AttentionOptions& options) {
  AttentionTensors leaves;
  for (int i = 0; i < 3; ++i) leaves.push_back(x[i].detach().requires_grad_());
  const Tensor output =
      scaled_dot_product_attention(leaves[0].transpose(1, 2), leaves[1].transpose(1, 2),
                                   leaves[2].transpose(1, 2), options)
          .transpose(1, 2);
  AttentionTensors results = autograd::grad({output}, leaves, {.grad_outputs = {x[3]}});
  results.push_back(output.detach());
  return results;
}

// Gives explain() of the jitted function.
std::string expect_like_the_cpu(const AttentionTensors& x, AttentionOptions options, double bound) {
  options.enable_gqa = true;
  AttentionTensors wide;
  AttentionTensors on_gpu;
  for (const Tensor& each : x) {
    wide.push_back(each.to(DType::Float64));
    on_gpu.push_back(each.to(gpu()));
  }
  const Tensor mask = options.attn_mask;
  if (mask.defined() && mask.dtype() != DType::Bool) options.attn_mask = mask.to(DType::Float64);
  manual_seed(1);
  const AttentionTensors exact = attend_and_differentiate(wide, options);

  if (mask.defined()) options.attn_mask = mask.to(gpu());
  const auto step = jit([&] { return attend_and_differentiate(on_gpu, options); });
  for (int call = 0; call < 2; ++call) {  // The second is a replay.
    manual_seed(1);
    const AttentionTensors found = step();
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // Where each query sees one key, two gradients are 0, and have no relative error.
      const bool is_zero = !exact[i].any().item<bool>();
      const double error = is_zero ? found[i].cpu().abs().max().item<double>()
                                   : relative_error(found[i].cpu(), exact[i]);
      EXPECT_LT(error, bound) << "result " << i;
    }
  }
  return step.explain();
}

// What rounding the results alone would leave is about 0.3 of this, for a half type.
double attention_bound(DType dtype) {
  if (dtype == DType::BFloat16) return 0x1p-8;
  if (dtype == DType::Float16) return 0x1p-11;
  return dtype == DType::Float32 ? 2e-6 : 1e-13;
}

TEST(FusedAttention, RandomProblemsAgreeWithTheCpu) {
  const ScopedTuning without_cudnn(false);
  constexpr std::array kTypes = {DType::BFloat16, DType::Float32, DType::Float16, DType::Float64};
  for (std::uint32_t seed = 0; seed < (sim::simulated() ? 12 : 48); ++seed) {
    SCOPED_TRACE(format_text("seed {}", seed));
    Dice dice(seed);
    manual_seed(seed);
    const DType dtype = kTypes.at(seed % kTypes.size());
    const std::int64_t key_heads = dice.one_of({1, 2});
    const std::int64_t heads = key_heads * dice.one_of({1, 3});
    const std::int64_t queries = dice.one_of({2, 4, 19, 131});
    const std::int64_t keys = dice.one_of({5, 33, 140});
    const std::int64_t batch = queries < 100 ? 2 : 1;
    AttentionOptions options{.dropout_p = seed % 3 == 0 ? 0.3 : 0, .is_causal = dice.chance(0.5)};
    if (dice.chance(0.3)) options.scale = -0.3;
    if (dice.chance(0.6)) {
      const Shape shape{batch, dice.chance(0.5) ? heads : 1, dice.chance(0.5) ? queries : 1, keys};
      const Tensor open = rand(shape) < 0.7;
      const Tensor bias = where(open, randn(shape), -std::numeric_limits<double>::infinity());
      options.attn_mask = dice.chance(0.5) ? open : dice.chance(0.5) ? bias : bias.to(dtype);
    }
    const auto x =
        attention_inputs(dtype, heads, key_heads, queries, keys, dice.one_of({5, 16}), batch);
    EXPECT_THAT(expect_like_the_cpu(x, options, attention_bound(dtype)), HasSubstr("blocks of"));
  }
}

// Left padding under a causal mask leaves the first queries nothing to see.
TEST(FusedAttention, CudnnAgreesWithTheCpuAndGivesZerosForRowsThatAreAllMasked) {
  const ScopedTuning tuning(true);
  manual_seed(0);
  const std::int64_t length = sim::simulated() ? 12 : 256;
  const auto x = attention_inputs(DType::BFloat16, 2, 1, length, length, sim::simulated() ? 8 : 64);
  // The scale is an operand, so these share their plans.
  for (const double scale : {0.3, -0.3}) {
    const AttentionOptions options{
        .attn_mask = arange(length) >= 3, .is_causal = true, .scale = scale};
    EXPECT_THAT(expect_like_the_cpu(x, options, 2 * attention_bound(DType::BFloat16)),
                testing::ContainsRegex("cuDNN engine(.|\n)*cuDNN engine [0-9]+ .nondeterministic"));
  }
}

// float32 adds -1e9 to each score of the first row, and so makes them all alike.
TEST(FusedAttention, ARowUnderAHugeAdditiveMaskHasEqualWeights) {
  for (const std::int64_t queries : {2, 20}) {
    const AttentionTensors x = attention_inputs(DType::Float32, 1, 1, queries, 8, 4);
    const Tensor first_row = (arange(queries) == 0).to(DType::Float32).unsqueeze(1);
    const AttentionTensors found = attend_and_differentiate(
        {x[0].to(gpu()), x[1].to(gpu()), x[2].to(gpu()), (x[3] * first_row.unsqueeze(1)).to(gpu())},
        {.attn_mask = (first_row * -1e9).to(gpu())});
    EXPECT_LT(relative_error(found[3].cpu()[0][0], x[2][0].mean(0)), 1e-6);
    EXPECT_LT(relative_error(found[2].cpu()[0][5], x[3][0][0] / 8), 1e-6);
  }
}

TEST(FusedAttention, WhatKeysAndValuesHaveInCommonCancelsInAHalfType) {
  const ScopedTuning without_cudnn(false);
  manual_seed(0);
  AttentionTensors x = attention_inputs(DType::BFloat16, 1, 1, 40, 40, 16);
  x[1] = x[1] + 20;
  x[2] = x[2] + 20;
  expect_like_the_cpu(x, {}, attention_bound(DType::BFloat16));
}

TEST(FusedAttention, TenTimesTheLengthTakesAtMostElevenTimesTheMemory) {
  WEFT_SIMULATED_ONLY();
  const sim::DryRun dry;
  const auto peak = [](DType dtype, std::int64_t length, const AttentionOptions& options) {
    const Tensor queries = empty({1, length, 9, 64}, {.dtype = dtype, .device = gpu()});
    const Tensor keys = empty({1, length, 3, 64}, {.dtype = dtype, .device = gpu()});
    const auto step = jit([&](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& g) {
      return attend_and_differentiate({q, k, v, g}, options);
    });
    step(queries, keys, empty_like(keys), empty_like(queries));
    return step.stats().peak_bytes;
  };
  for (const auto& [dtype, options] :
       {std::pair{DType::Float32, AttentionOptions{.enable_gqa = true}},
        {DType::BFloat16, {.dropout_p = 0.1, .is_causal = true, .enable_gqa = true}}}) {
    for (const std::int64_t length : {128, 819, 8192}) {
      const auto shorter = peak(dtype, length, options);
      const auto longer = peak(dtype, 10 * length, options);
      EXPECT_LE(longer, 11 * shorter) << dtype << " at " << length;
    }
  }
}

// Attention over the first `length` places of a cache, in two layers.
class CachedLayers {
 public:
  explicit CachedLayers(Device device) {
    manual_seed(0);
    for (int i = 0; i < 2; ++i) caches_.push_back(zeros({1, 1, 512, 8}).to(device));
  }

  Tensor operator()(Tensor x, std::int64_t length) const {
    for (const Tensor& cache : caches_) {
      cache.narrow(2, length - x.size(2), x.size(2)).copy_(x.narrow(1, 0, 1));
      const Tensor seen = cache.narrow(2, 0, length);
      x = x - scaled_dot_product_attention(x, seen, seen, {.enable_gqa = true}) / 2;
    }
    return x;
  }

 private:
  std::vector<Tensor> caches_;
};

TEST(FusedAttention, ADecodedTokenIsOneGraph) {
  const CachedLayers on_gpu(gpu());
  const CachedLayers on_host(Device::cpu());
  const auto step = jit([&](const Tensor& x, std::int64_t length) { return on_gpu(x, length); });
  const sim::Counters before = sim::counters();
  for (std::int64_t length = 1; length <= 500 && !HasFailure(); ++length) {
    const Tensor x = randn({1, 2, 1, 8});
    EXPECT_LT(relative_error(step(x.to(gpu()), length), on_host(x, length)), 1e-5) << length;
  }
  if (!sim::simulated()) return;
  const sim::Counters counted = sim::counters() - before;
  EXPECT_LE(counted.captures, 10);
  EXPECT_THAT(counted.replays, testing::AllOf(testing::Ge(490), testing::Le(500)));
  EXPECT_LT(counted.launches, 100);
}

TEST(FusedAttention, PromptsAndTokensTakeTurnsWithoutFurtherCaptures) {
  const CachedLayers on_gpu(gpu());
  const CachedLayers on_host(Device::cpu());
  const auto step = jit([&](const Tensor& x, std::int64_t length) { return on_gpu(x, length); });
  std::int64_t length = 0;
  const auto take_turns = [&] {
    for (const std::int64_t count : {21, 2, 20, 3, 19, 4}) {
      const Tensor x = randn({1, 2, count, 8});
      length += count;
      EXPECT_LT(relative_error(step(x.to(gpu()), length), on_host(x, length)), 1e-5) << length;
    }
  };
  take_turns();
  take_turns();
  take_turns();
  const sim::Counters before = sim::counters();
  take_turns();
  if (!sim::simulated()) return;
  EXPECT_EQ((sim::counters() - before).captures, 0);
}

TEST(FusedAttention, FollowsAWindowThatStartsToSlide) {
  manual_seed(0);
  const auto body = [](const Tensor& x, const Tensor& cache, std::int64_t start) {
    const Tensor window = cache.narrow(2, start, 12);
    return scaled_dot_product_attention(x, window, window) * 2;
  };
  const Tensor cache = randn({1, 1, 40, 8});
  const Tensor gpu_cache = cache.to(gpu());
  for (const std::int64_t queries : {1, 20}) {
    const auto jitted = jit(body);
    for (const std::int64_t start : {3, 3, 3, 3, 4, 5, 28, 3}) {
      const Tensor x = randn({1, 1, queries, 8});
      EXPECT_LT(relative_error(jitted(x.to(gpu()), gpu_cache, start), body(x, cache, start)), 1e-5);
    }
  }
}

TEST(FusedAttention, NewLengthsCompileNothingAndPlanNoFusedGraph) {
  WEFT_SIMULATED_ONLY();
  const ScopedTuning tuning(true);
  const sim::DryRun dry;
  const auto run = [](std::int64_t length) {
    const Tensor x = empty({1, 2, length, 16}, {.dtype = DType::BFloat16, .device = gpu()});
    return scaled_dot_product_attention(x, x, x, {.is_causal = true});
  };
  run(100);
  const sim::Counters before = sim::counters();
  for (std::int64_t length = 101; length < 2000; length += 37) run(length);
  EXPECT_EQ((sim::counters() - before).modules, 0);
  EXPECT_EQ((sim::counters() - before).fused_graphs, 0);
}

}  // namespace
}  // namespace weft::test
