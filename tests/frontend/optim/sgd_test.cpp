#include <cmath>

#include "tests/frontend/nn/expect.h"

namespace weft {
namespace {

Tensor leaf(double value) { return full({1}, value).requires_grad_(); }

// Two steps on w^2 / 2, whose gradient is w, from w = 1.
void expect_after_two_steps(const optim::SGDOptions& options, double expected) {
  for (const bool jitted : {false, true}) {
    const Tensor w = leaf(1);
    optim::SGD optimizer({w}, options);
    auto step = [&] {
      optimizer.zero_grad();
      (w * w / 2).sum().backward();
      optimizer.step();
    };
    auto compiled = jit(step);
    for (int i = 0; i < 2; ++i) jitted ? compiled() : step();
    expect_values(w, {expected});
    EXPECT_EQ(compiled.stats().programs, jitted ? 1 : 0);
  }
}

TEST(SGD, EachOptionDoesWhatPyTorchsDoes) {
  expect_after_two_steps({.lr = 0.1}, 0.81);
  expect_after_two_steps({.lr = 0.1, .maximize = true}, 1.21);
  expect_after_two_steps({.lr = 0.1, .weight_decay = 1}, 0.64);
  expect_after_two_steps({.lr = 0.1, .momentum = 0.5}, 0.76);
  expect_after_two_steps({.lr = 0.1, .momentum = 0.5, .dampening = 0.5}, 0.805);
  expect_after_two_steps({.lr = 0.1, .momentum = 0.5, .nesterov = true}, 0.6975);
}

TEST(SGD, AScheduleCompilesOneProgram) {
  const Tensor w = leaf(0);
  optim::SGD optimizer({w});
  auto step = jit([&] {
    optimizer.zero_grad();
    w.sum().backward();
    optimizer.step();
  });
  for (int t = 1; t <= 10; ++t) {
    optimizer.set_lr(std::ldexp(1.0, -t));
    step();
  }
  EXPECT_EQ(w.item<double>(), -1023.0 / 1024);
  EXPECT_EQ(step.stats().programs, 1);
}

TEST(SGD, AParameterThatJoinsLaterStartsWithoutDampening) {
  const Tensor early = leaf(0);
  const Tensor late = leaf(0);
  optim::SGD optimizer({early, late}, {.lr = 1, .momentum = 0.5, .dampening = 0.75});
  early.set_grad(ones({1}));
  optimizer.step();
  late.set_grad(ones({1}));
  optimizer.step();
  expect_values(early, {-1.75});
  expect_values(late, {-1});
}

TEST(SGD, MomentumFollowsAConvertedModule) {
  nn::Linear layer(1, 1, {.bias = false});
  layer.load_state_dict({{"weight", zeros({1, 1})}});
  optim::SGD optimizer(layer.parameters(), {.lr = 1});
  optimizer.set_options({.lr = 1, .momentum = 0.5});
  layer.weight.sum().backward();
  optimizer.step();
  layer.to(DType::Float64);
  optimizer.step();
  expect_values(layer.weight, {-2.5});
}

TEST(SGD, BadArgumentsAreNamed) {
  const Tensor w = leaf(0);
  auto refuses = [](std::vector<Tensor> list, optim::SGDOptions options, const char* cause) {
    EXPECT_ERROR(optim::SGD(list, options), cause);
  };
  refuses({}, {}, "empty");
  refuses({w, Tensor()}, {}, "parameter 1 is undefined");
  refuses({w, w}, {}, "parameters 0 and 1 are the same");
  refuses({w * 2}, {}, "not a leaf");
  refuses({tensor(1)}, {}, "int64");
  refuses({w}, {.lr = -1}, "lr");
  refuses({w}, {.momentum = NAN}, "momentum");
  refuses({w}, {.nesterov = true}, "nesterov");
  optim::SGD optimizer({w}, {.lr = 0.5});
  EXPECT_ERROR(optimizer.set_lr(-1), "lr");
  EXPECT_EQ(optimizer.lr(), 0.5);
}

}  // namespace
}  // namespace weft
