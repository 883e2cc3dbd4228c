// What the CPU's calls take into themselves: prologues, epilogues and chains. None changes a
// result.
#include <gmock/gmock.h>

#include <weft/profiler.h>
#include <algorithm>

#include "frontend/tensor/jit_state.h"
#include "tests/frontend/modes.h"
#include "tests/support/dice.h"
#include "tests/support/differential.h"

#if WEFT_WITH_CPU
namespace weft::test {
namespace {

class BlockKernels : public ModeTest {
 protected:
  // So that eager and jitted calls use the same algorithms.
  BlockKernels() { set_tuning_enabled(false); }
  ~BlockKernels() override { set_num_threads(threads_); }

  // The launches that have `text` in their names, and `op` among their ops unless that is empty.
  template <typename F>
  static std::ptrdiff_t count(const Jitted<F>& function, std::string_view text,
                              std::string_view op = "") {
    return std::ranges::count_if(detail::last_report(function).launches,
                                 [&](const ir::LaunchReport& launch) {
                                   return launch.name.find(text) != std::string::npos &&
                                          (op.empty() || std::ranges::count(launch.ops, op) > 0);
                                 });
  }

  static void expect_close(const Tensor& got, const Tensor& wanted, double share) {
    EXPECT_LE((got - wanted).abs().max().item<double>(), share * wanted.abs().max().item<double>());
  }

 private:
  int threads_ = get_num_threads();
};
INSTANTIATE_TEST_SUITE_P(, BlockKernels, testing::Values(kJitOnCpu),
                         testing::PrintToStringParamName());

nn::Sequential normalised_layers(std::int64_t channels) {
  return nn::Sequential(
      nn::Conv2d(32, channels, 1, {.bias = false}), nn::BatchNorm2d(channels), nn::Tanh(),
      nn::Conv2d(channels, channels, 3, {.padding = 1, .groups = channels, .bias = false}),
      nn::BatchNorm2d(channels), nn::Tanh(), nn::Conv2d(channels, 64, 1, {.bias = false}));
}

TEST_P(BlockKernels, ATrainingStepsCallsTakeItsNormsAndUpdates) {
  for (const std::int64_t channels : {72, 128}) {
    set_num_threads(2);
    std::array nets = {normalised_layers(channels), normalised_layers(channels)};
    nets[1].load_state_dict(nets[0].state_dict());
    const Tensor x = randn({4, 32, 23, 29}) + 3;
    const Tensor upstream = randn({4, 64, 23, 29});
    const auto step_of = [&](nn::Sequential& net) {
      return [&net, &x, &upstream,
              optimizer = std::make_shared<optim::SGD>(
                  net.parameters(), optim::SGDOptions{.lr = 1e-4, .momentum = 0.9})] {
        optimizer->zero_grad();
        net(x).backward(upstream);
        optimizer->step();
      };
    };
    const auto eager = step_of(nets[0]);
    const auto jitted = jit(step_of(nets[1]));
    for (int i = 0; i < 3; ++i) eager(), jitted();
    for (const auto& [name, wanted] : nets[0].state_dict()) {
      EXPECT_TRUE(allclose(nets[1].state_dict().at(name), wanted, {.rtol = 1e-4, .atol = 1e-5}))
          << name;
    }
    EXPECT_EQ(count(jitted, "partial_columns"), 0) << jitted.explain();
    EXPECT_EQ(count(jitted, "depthwise with a prologue and an epilogue"), 2) << jitted.explain();
    EXPECT_EQ(count(jitted, "an epilogue", "sgd_update"), 2) << jitted.explain();
  }
}

TEST_P(BlockKernels, AWeightGradientTakesAdamsStep) {
  const auto make = [] {
    return nn::Sequential(nn::Linear(48, 80), nn::Tanh(), nn::Linear(80, 64));
  };
  std::array nets = {make(), make()};
  nets[1].load_state_dict(nets[0].state_dict());
  const Tensor x = randn({40, 48});
  const auto step_of = [&](nn::Sequential& net) {
    return [&net, &x, optimizer = std::make_shared<optim::AdamW>(net.parameters())] {
      optimizer->zero_grad();
      square(net(x)).sum().backward();
      optimizer->step();
    };
  };
  const auto eager = step_of(nets[0]);
  const auto jitted = jit(step_of(nets[1]));
  for (int i = 0; i < 3; ++i) eager(), jitted();
  for (const auto& [name, wanted] : nets[0].state_dict())
    EXPECT_TRUE(allclose(nets[1].state_dict().at(name), wanted, {.rtol = 1e-4, .atol = 1e-5}))
        << name;
  EXPECT_EQ(count(jitted, "an epilogue", "adam_update"), 2) << jitted.explain();
}

TEST_P(BlockKernels, SumsAreAccurateAndRepeatWithAnyTeam) {
  const NoGradGuard no_grad;
  const Tensor x = rand({300'000, 8}) + 100;
  const Tensor w = rand({8, 24});
  const Tensor exact = matmul(x, w).to(DType::Float64);
  set_num_threads(3);
  const auto moments = jit([&] {
    const Tensor y = matmul(x, w);
    return std::vector{y.mean({0}), y.var({0})};
  });
  const std::vector<Tensor> first = moments();
  EXPECT_EQ(count(moments, "an epilogue"), 1) << moments.explain();
  expect_close(first[0].to(DType::Float64), exact.mean({0}), 1e-6);
  expect_close(first[1].to(DType::Float64), exact.var({0}), 1e-4);
  for (const int threads : {3, 1, 5}) {
    set_num_threads(threads);
    const std::vector<Tensor> again = moments();
    if (threads == 3) {
      EXPECT_TRUE(equal(again[0], first[0]) && equal(again[1], first[1]));
    }
    expect_close(again[1], first[1], 1e-4);
  }
}

TEST_P(BlockKernels, OneThreadSumsAFewRows) {
  set_num_threads(1);
  const Tensor x = ones({50, 16});
  const auto sums = jit([&] { return matmul(x, ones({16, 20})).sum({0}); });
  EXPECT_TRUE(equal(sums(), full({20}, 800.0)));
  EXPECT_EQ(count(sums, "an epilogue"), 1) << sums.explain();
}

TEST_P(BlockKernels, AnUpdateWaitsForTheOtherReadersOfItsWeights) {
  const Tensor x = randn({200, 64});
  const Tensor start = randn({64, 64});
  const auto step_on = [&](const Tensor& w) {
    return [&x, w] {
      const Tensor change = matmul(x.t(), x);
      Tensor y = matmul(matmul(x, w), w);
      w -= change * 0.01;
      return y;
    };
  };
  const std::array weights = {start.clone(), start.clone()};
  EXPECT_TRUE(equal(jit(step_on(weights[0]))(), step_on(weights[1])()));
  EXPECT_TRUE(equal(weights[0], weights[1]));
}

TEST_P(BlockKernels, AChainGivesTheBitsOfItsCalls) {
  const NoGradGuard no_grad;
  const Seeds seeds = chosen_seeds({.first = 0, .count = 12});
  std::ptrdiff_t feeders = 0;
  for (std::uint32_t seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    set_num_threads(static_cast<int>(1 + seed % 3));
    const std::int64_t narrow = dice.one_of({16, 24, 40});
    const std::int64_t wide = dice.one_of({72, 96, 200});
    const std::int64_t window = dice.one_of({3, 3, 5});
    const std::int64_t stride = dice.one_of({1, 1, 2, 4});
    const std::int64_t dilation = dice.one_of({1, 1, 2});
    const std::int64_t padding = dice.chance(0.7) ? window / 2 * dilation : 0;
    const nn::Conv2d expand(narrow, wide, dice.one_of({1, 1, 2}));
    const nn::Conv2d filter(wide, wide, window,
                            {.stride = stride,
                             .padding = padding,
                             .dilation = dilation,
                             .groups = wide,
                             .bias = dice.chance(0.5)});
    const nn::Conv2d project(wide, narrow, 1);
    const bool activates = dice.chance(0.7);
    const bool is_half = dice.chance(0.3);
    const AutocastGuard autocast(is_half ? std::optional(DType::BFloat16) : std::nullopt);
    const auto block = [&](const Tensor& x) {
      const Tensor filtered = filter(relu(expand(x)));
      const Tensor y = project(activates ? relu(filtered) : filtered);
      return y.shape() == x.shape() ? y + x : y;
    };
    const auto blocks = [&](const Tensor& x) { return block(block(x * 2)); };
    const auto jitted = jit(blocks);
    const Tensor x =
        randn({dice.between(1, 3), narrow, dice.between(70, 110), dice.between(70, 90)});
    const Tensor wanted = [&] {
      const profiler::Profile call_by_call;
      return jitted(x);
    }();
    expect_close(wanted.to(DType::Float32), blocks(x).to(DType::Float32), is_half ? 2e-2 : 1e-5);
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(equal(jitted(x), wanted)) << jitted.explain();
    feeders += count(jitted, "feeding the next");
  }
  EXPECT_GE(feeders, seeds.count);
}

TEST_P(BlockKernels, AChainServesSizesThatChange) {
  const NoGradGuard no_grad;
  const nn::Sequential pair(nn::Linear(32, 1024), nn::GELU(), nn::Linear(1024, 32));
  const auto layers = [&](const Tensor& x) { return pair(x) + x; };
  const auto jitted = jit(layers);
  for (const std::int64_t rows : {700, 901, 1333, 5, 2000, 49, 97}) {
    const Tensor x = randn({rows, 32});
    expect_close(jitted(x), layers(x), 1e-5);
    if (rows == 2000) {
      EXPECT_EQ(count(jitted, "feeding the next"), 1) << jitted.explain();
    }
  }
}

TEST_P(BlockKernels, AHalfConvolutionWithABiasMultipliesHalves) {
  const NoGradGuard no_grad;
  nn::Conv2d layer(32, 32, 3, {.groups = 32});
  layer.to(DType::BFloat16);
  const Tensor x = randn({2, 32, 9, 9}).to(DType::BFloat16);
  const auto jitted = jit([&] { return layer(x); });
  const auto wide = [](const Tensor& tensor) { return tensor.to(DType::Float32); };
  EXPECT_TRUE(equal(
      jitted(),
      conv2d(wide(x), wide(layer.weight), wide(layer.bias), {.groups = 32}).to(DType::BFloat16)));
  EXPECT_EQ(count(jitted, "bfloat16 to float32"), 1) << jitted.explain();
}

}  // namespace
}  // namespace weft::test
#endif
