#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "tests/frontend/optim/support.h"

namespace weft::test {
namespace {

class Optimizers : public ModeTest {};
WEFT_IN_EVERY_MODE(Optimizers);

class JittedOptimizers : public ModeTest {};
WEFT_JITTED_ON_EACH_DEVICE(JittedOptimizers);

// The published algorithm, on one number.
double adam_by_hand(const optim::AdamOptions& options, double w, const std::vector<double>& grads) {
  const auto [beta1, beta2] = options.betas;
  double m = 0;
  double v = 0;
  double largest = 0;
  double t = 0;
  for (double g : grads) {
    if (options.maximize) g = -g;
    if (options.decoupled_weight_decay) {
      w -= options.lr * options.weight_decay * w;
    } else {
      g += options.weight_decay * w;
    }
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    largest = options.amsgrad ? std::max(largest, v) : v;
    ++t;
    w -= options.lr * m / (1 - std::pow(beta1, t)) /
         (std::sqrt(largest / (1 - std::pow(beta2, t))) + options.eps);
  }
  return w;
}

TEST_P(Optimizers, EachGroupOfAdamFollowsItsOwnOptions) {
  const std::array w = {leaf({1, 1}), leaf({1, 1}), leaf({1, 1})};
  optim::Adam optimizer({{{w[0]}},
                         {{w[1]}, {{"beta2", 0.5}, {"amsgrad", true}, {"maximize", true}}},
                         {{w[2]}, {{"lr", 0.2}, {"beta1", 0}, {"decoupled_weight_decay", true}}}},
                        {.lr = 0.1, .eps = 0.01, .weight_decay = 0.5});
  auto step = jit([&] { optimizer.step(); });
  const std::vector<double> grads = {3, -1, 0.5, 0.25};
  for (const double g : grads) {
    for (const Tensor& each : w) each.set_grad(floats({static_cast<float>(g), 0}));
    step();
  }
  for (std::size_t i = 0; i < w.size(); ++i) {
    EXPECT_VALUES(w[i], adam_by_hand(optimizer.options(i), 1, grads),
                  adam_by_hand(optimizer.options(i), 1, {0, 0, 0, 0}));
  }
  EXPECT_EQ(optimizer.options(1).lr, 0.1);
  EXPECT_EQ(optimizer.options(1).betas.second, 0.5);
  EXPECT_EQ(step.stats().programs, if_jitted(1));
}

TEST_P(Optimizers, AParameterWithoutAGradientKeepsItsValueAndItsCount) {
  const Tensor always = leaf({1, 2});
  const Tensor late = leaf({1, 2});
  optim::AdamW optimizer({always, late}, {.lr = 0.1});
  auto step = jit([&] { optimizer.step(); });
  always.set_grad(floats({1, 1}));
  step();
  step();
  EXPECT_VALUES(late, 1, 2);
  late.set_grad(floats({4, -4}));
  step();
  EXPECT_VALUES(late, 0.999 - 0.1, 1.998 + 0.1);
  EXPECT_VALUES(optimizer.state_dict().at("step"), 3, 1);
}

TEST_P(Optimizers, AParameterThatTwoLayersShareGetsBothGradientsAndOneStep) {
  const auto layer = [] { return nn::Linear(1, 1, {.bias = false}); };
  nn::Sequential net(layer(), layer());
  const nn::Parameter w(floats({3}).reshape({1, 1}));
  net.at<nn::Linear>(0).weight = net.at<nn::Linear>(1).weight = w;
  optim::SGD optimizer(net.parameters(), {.lr = 0.1});
  jit([&] {
    net(floats({2})).sum().backward();
    optimizer.step();
  })();
  EXPECT_VALUES(w.grad(), 12);
  EXPECT_VALUES(w, 1.8);
}

TEST_P(JittedOptimizers, AnyNumberOfParametersAndGroupsTakesFourLaunchesAndOneProgram) {
  // Neighbours have the same shape, as a norm's weight and bias do.
  const std::vector<Tensor> weights = many_parameters(20, device());
  const std::vector<Tensor> biases = many_parameters(20, device());
  std::vector<Tensor> all;
  for (std::size_t i = 0; i < weights.size(); ++i) all.insert(all.end(), {weights[i], biases[i]});
  std::vector<optim::ParamGroup> groups;
  for (auto first = all.begin(); first != all.end(); first += 8) {
    groups.push_back({{first, first + 8}, {{"weight_decay", 0.1 * std::ssize(groups)}}});
  }
  optim::AdamW adam(groups);
  optim::SGD sgd(groups, {.momentum = 0.9, .dampening = 0.1});
  for (optim::Optimizer* optimizer : std::array<optim::Optimizer*, 2>{&adam, &sgd}) {
    auto step = jit([&] { optimizer->step(); }, {.error_on_break = true});
    for (int i = 1; i <= 3; ++i) {
      optimizer->set_lr(0.1 / i, i);
      optimizer->set_hyperparameters({{optimizer == &adam ? "beta1" : "momentum", 0.9 / i}});
      step();
    }
    EXPECT_EQ(step.stats().programs, 1);
    EXPECT_LE(step.stats().kernels, 4) << step.explain();
  }
}

TEST_P(JittedOptimizers, ABadLabelLeavesAllStateAsItWas) {
  const Tensor w = leaf({1, 2, 3});
  optim::AdamW adam({w}, {.amsgrad = true});
  optim::SGD sgd({w}, {.momentum = 0.9, .dampening = 0.5});
  auto step = jit([&](std::int64_t label) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(w.unsqueeze(0), tensor({label}, here()));
    loss.backward();
    adam.step();
    sgd.step();
    return loss;
  });
  step(0);
  const auto state = [&] {
    StateDict all = adam.state_dict();
    for (const auto& [name, held] : sgd.state_dict()) all["sgd." + name] = held;
    all["w"] = w;
    return snapshot(all);
  };
  const StateDict before = state();
  EXPECT_ERROR(step(3).item<float>(), "cross_entropy");
  EXPECT_TRUE(same_state(state(), before));
  step(1);
  EXPECT_VALUES(adam.state_dict().at("step"), 2);
}

TEST(Optimizer, StateFollowsAModuleToAnotherDevice) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
  nn::Linear layer(2, 1, {.bias = false});
  layer.load_state_dict({{"weight", zeros({1, 2})}});
  optim::Adam optimizer(layer.parameters(), {.lr = 1});
  layer.weight.set_grad(ones({1, 2}));
  optimizer.step();
  layer.to(Device::cuda());
  optimizer.step();
  EXPECT_VALUES(layer.weight, -2, -2);
  EXPECT_EQ(optimizer.state_dict().at("step").device(), Device::cuda());
}

TEST(Optimizer, AGroupThatIsAddedLaterStartsAtStepZero) {
  const std::vector<Tensor> w = many_parameters(2, Device::cpu());
  optim::Adam optimizer({w[0]}, {.lr = 0.5});
  optimizer.step();
  EXPECT_ERROR(optimizer.add_param_group({{w[1], w[0]}}), "parameters 0 and 2 are the same");
  optimizer.add_param_group({{w[1]}, {{"lr", 0.25}}});
  optimizer.step();
  EXPECT_VALUES(optimizer.state_dict().at("step"), 2, 1);
  EXPECT_VALUES(w[1][0], 0.75, 0.75, 0.75, 0.75);
}

TEST(Optimizer, LoadingTakesOptionsAndStateOrChangesNothing) {
  const std::vector<Tensor> w = many_parameters(2, Device::cpu());
  optim::Adam source(w, {.lr = 0.1, .amsgrad = true});
  source.step();
  optim::Adam target(w);
  const StateDict fresh = snapshot(target.state_dict());

  StateDict bad = source.state_dict();
  bad.erase("state.1.max_exp_avg_sq");
  bad["state.0.exp_avg"] = zeros({7});
  bad["extra"] = zeros({});
  EXPECT_ERROR(target.load_state_dict(bad),
               "state.0.exp_avg is [7], but should be [3]\n  missing: state.1.max_exp_avg_sq\n"
               "  unexpected: extra");
  bad = source.state_dict();
  bad["param_groups.0.beta2"] = tensor(1.0);
  EXPECT_ERROR(target.load_state_dict(bad), "beta2 must be below 1");
  bad = source.state_dict();
  bad["step"] = tensor({1, -1});
  EXPECT_ERROR(target.load_state_dict(bad), "step must be a count");
  EXPECT_ERROR(target.load_state_dict(optim::SGD(w).state_dict()),
               "missing: param_groups.0.amsgrad");
  EXPECT_TRUE(same_state(target.state_dict(), fresh));

  target.load_state_dict(source.state_dict());
  EXPECT_TRUE(same_state(target.state_dict(), source.state_dict()));
  target.load_state_dict(fresh);
  EXPECT_TRUE(same_state(target.state_dict(), fresh));
}

TEST(Optimizer, BadOptionsAreNamedAndChangeNothing) {
  const std::vector<Tensor> w = many_parameters(2, Device::cpu());
  EXPECT_ERROR(optim::Adam(w, {.betas = {1, 0.9}}), "Adam: beta1 must be below 1");
  EXPECT_ERROR(optim::AdamW(w, {.eps = -1}), "AdamW: eps must be at least 0");
  EXPECT_ERROR(optim::AdamW({{w, {{"momentum", 0.9}}}}), "there is no option 'momentum'");
  optim::SGD optimizer({{{w[0]}}, {{w[1]}, {{"nesterov", true}}}}, {.momentum = 0.9});
  EXPECT_ERROR(optimizer.set_hyperparameters({{"momentum", 0}}), "nesterov needs momentum");
  EXPECT_EQ(optimizer.options(0).momentum, 0.9);
  EXPECT_ERROR(optimizer.set_lr(1, 2), "there is no group 2");
}

// An optimizer as a user writes one.
class Adagrad : public optim::Optimizer {
 public:
  Adagrad(const std::vector<Tensor>& parameters, double lr)
      : Optimizer("Adagrad", {{"lr", lr}}, {"sum"}) {
    add_param_groups({{parameters}});
  }

 protected:
  void update() override {
    for (std::size_t i = 0; i < parameters().size(); ++i) {
      const Tensor gradient = parameters()[i].grad();
      if (!gradient.defined()) continue;
      parameters()[i] -= lr() * gradient / state(i).at("sum").add_(gradient * gradient).sqrt();
    }
  }
};

TEST(Optimizer, OneOfTheUsersOwnHasStateAndSchedules) {
  const Tensor w = zeros({1}).requires_grad_();
  Adagrad optimizer({w}, 1);
  w.set_grad(tensor({3.0}));
  optimizer.step();
  optimizer.set_lr(5);
  w.set_grad(tensor({4.0}));
  optimizer.step();
  EXPECT_VALUES(w, -5);
  EXPECT_VALUES(optimizer.state_dict().at("state.0.sum"), 25);
}

}  // namespace
}  // namespace weft::test
