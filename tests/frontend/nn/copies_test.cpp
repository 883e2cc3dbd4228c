// Copies, averages and snapshots of a module; printing one; and forward hooks.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <sstream>
#include <thread>

#include "tests/frontend/nn/expect.h"
#include "tests/support/errors.h"

namespace weft {
namespace {

struct Scaled : nn::Hookable {
  nn::Linear layer{2, 3};
  nn::Sequential rest{nn::BatchNorm1d(3, {.affine = false}), nn::ReLU()};
  nn::Buffer scale{ones({1}), {.persistent = false}};
  WEFT_MEMBERS(layer, rest, scale)
  Tensor operator()(const Tensor& x) const { return hooked(x, rest(layer(x)) * scale); }
};

TEST(ModuleCopies, ACloneIsAlikeAndApart) {
  Scaled net;
  net.to(DType::Float64);
  net.scale.fill_(5);
  net.rest.eval();
  net.layer.bias.requires_grad_(false);
  const RngState before = get_rng_state();
  const Scaled copy = nn::clone(net);
  EXPECT_EQ(get_rng_state().offset, before.offset);
  const Tensor x = randn({4, 2}, {.dtype = DType::Float64});
  const Tensor expected = net(x);
  net.layer.weight.detach().zero_();
  EXPECT_TRUE(equal(copy(x), expected));
  EXPECT_TRUE(copy.is_training() && !copy.rest.is_training());
  EXPECT_TRUE(copy.layer.weight.requires_grad() && !copy.layer.bias.requires_grad());
  EXPECT_ERROR(nn::clone(net.layer, 2, 4), "copy_module");
}

TEST(ModuleCopies, ACloneThatThrowsLeavesTheGenerator) {
  struct Failing : nn::Module {
    explicit Failing(bool fails) {
      if (fails) throw Error("the constructor fails");
    }
    nn::Linear layer{2, 3};
    WEFT_MEMBERS(layer)
  };
  const Failing net(false);
  const RngState before = get_rng_state();
  EXPECT_ERROR(nn::clone(net, true), "the constructor fails");
  EXPECT_EQ(get_rng_state(), before);
}

TEST(ModuleCopies, AnAverageFollowsInOneProgram) {
  const nn::Linear net(1, 1, {.bias = false});
  const nn::LinearOptions options{.bias = false};
  nn::AveragedModel decaying(nn::clone(net, 1, 1, options), {.decay = 0.75});
  nn::AveragedModel even(nn::clone(net, 1, 1, options));
  const auto step = jit([&](double weight) {
    net.weight.detach().fill_(weight);
    decaying.update_parameters(net);
    even.update_parameters(net);
  });
  for (const double weight : {16, 8, 0}) step(weight);
  expect_values(decaying(ones({1})), {10.5});
  expect_values(even.state_dict().at("module.weight"), {8});
  expect_values(even.n_averaged, {3});
  EXPECT_EQ(step.stats().programs, 1);
}

TEST(ModuleCopies, ASnapshotStaysWhileTrainingGoesOn) {
  const nn::Linear net(64, 64);
  const auto step = jit([&] { net.weight.detach().add_(1); });
  for (int round = 0; round < 5; ++round) {
    const StateDict snapshot = net.snapshot();
    const auto expected = net.weight.to_vector<float>();
    const std::jthread reader([&] {
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ((snapshot.at("weight") * 1).to_vector<float>(), expected);
    });
    for (int i = 0; i < 20; ++i) step();
  }
}

TEST(ModuleText, ShowsTypesAndShapes) {
  std::ostringstream text;
  text << Scaled();
  EXPECT_EQ(text.str(), R"(Scaled(
  scale: float32[1]
  (layer): Linear(weight: float32[3, 2], bias: float32[3])
  (rest): Sequential(
    (0): BatchNorm1d(running_mean: float32[3], running_var: float32[3], num_batches_tracked: int64[])
    (1): ReLU()
  )
))");
}

TEST(ForwardHooks, SeeAndReplaceOutputsUntilTheyAreRemoved) {
  Scaled net;
  std::vector<Shape> seen;
  for (nn::Module* module : net.modules()) {
    dynamic_cast<nn::Hookable&>(*module).register_forward_hook(
        [&](const Tensor& input, const Tensor&) { seen.push_back(input.shape()); });
  }
  const HookHandle handle = net.rest.register_forward_hook(
      [](const Tensor&, const Tensor& output) { return output * 0 - 1; });
  const auto least = jit([&] { return net(randn({4, 2})).amin(); });
  expect_values(least(), {-1});
  EXPECT_EQ(seen, (std::vector<Shape>{{4, 2}, {4, 3}, {4, 3}, {4, 3}, {4, 2}}));
  handle.remove();
  expect_values(least(), {0});
}

}  // namespace
}  // namespace weft
