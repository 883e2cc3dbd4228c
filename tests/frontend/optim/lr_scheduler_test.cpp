#include <gmock/gmock.h>
#include <weft/lr_scheduler.h>

#include <cmath>
#include <vector>

#include "tests/frontend/optim/support.h"

namespace weft::test {
namespace {

using namespace optim;

class Schedulers : public testing::Test {
 protected:
  // The rates of the first group, from epoch 0. Those of the second are half as high.
  void expect_rates(LRScheduler&& scheduler, const std::vector<double>& rates) {
    for (std::size_t epoch = 0; epoch < rates.size(); ++epoch) {
      if (epoch > 0) scheduler.step();
      EXPECT_THAT(scheduler.get_last_lr(),
                  testing::Pointwise(testing::DoubleNear(1e-12), {rates[epoch], rates[epoch] / 2}))
          << "in epoch " << epoch;
    }
    sgd_ = make_sgd();
  }

  SGD make_sgd() const { return SGD({{{w_[0]}}, {{w_[1]}, {{"lr", 0.5}}}}, {.lr = 1}); }

  std::vector<Tensor> w_ = many_parameters(2, Device::cpu());
  SGD sgd_ = make_sgd();
};

TEST_F(Schedulers, EachGivesItsRates) {
  expect_rates(StepLR(sgd_, 2, {.gamma = 0.5}), {1, 1, 0.5, 0.5, 0.25});
  expect_rates(MultiStepLR(sgd_, {3, 1, 3}), {1, 0.1, 0.1, 0.001, 0.001});
  expect_rates(ExponentialLR(sgd_, 0.5), {1, 0.5, 0.25});
  expect_rates(ConstantLR(sgd_, {.factor = 0.25, .total_iters = 2}), {0.25, 0.25, 1, 1});
  expect_rates(ConstantLR(sgd_, {.factor = 0, .total_iters = 1}), {0, 1});
  expect_rates(LinearLR(sgd_, {.start_factor = 0.5, .total_iters = 2}), {0.5, 0.75, 1, 1});
  expect_rates(LinearLR(sgd_, {.start_factor = 0.3, .end_factor = 0, .total_iters = 3}),
               {0.3, 0.2, 0.1, 0, 0});
  expect_rates(PolynomialLR(sgd_, {.total_iters = 2, .power = 2}), {1, 0.25, 0, 0});
  expect_rates(CosineAnnealingLR(sgd_, 3), {1, 0.75, 0.25, 0, 0.25, 0.75, 1});
  expect_rates(CosineAnnealingWarmRestarts(sgd_, 2), {1, 0.5, 1, 0.5});
  expect_rates(CosineAnnealingWarmRestarts(sgd_, 1, {.t_mult = 3}), {1, 1, 0.75, 0.25, 1});
  expect_rates(LambdaLR(sgd_, [](std::int64_t epoch) { return 2.0 * epoch; }), {0, 2, 4});
  expect_rates(
      OneCycleLR(sgd_, {4, 2}, 6, {.pct_start = 0.5, .div_factor = 2, .final_div_factor = 2}),
      {2, 3, 4, 3.25, 1.75, 1});
  expect_rates(SequentialLR(sgd_,
                            {LinearLR(sgd_, {.start_factor = 0.5, .total_iters = 4}),
                             ConstantLR(sgd_, {.factor = 0.125}), CosineAnnealingLR(sgd_, 2)},
                            {2, 3}),
               {0.5, 0.625, 0.125, 1, 0.5, 0});
}

TEST_F(Schedulers, TwoOnOneOptimizerMultiply) {
  ExponentialLR decay(sgd_, 0.5);
  MultiStepLR drop(sgd_, {2});
  for (int epoch = 0; epoch < 2; ++epoch) {
    decay.step();
    drop.step();
  }
  EXPECT_DOUBLE_EQ(sgd_.lr(), 0.025);
}

TEST_F(Schedulers, APlateauReducesTheRateAndResumes) {
  const ReduceLROnPlateauOptions options{
      .factor = 0.5, .patience = 1, .cooldown = 1, .min_lr = 0.3};
  ReduceLROnPlateau scheduler(sgd_, options);
  std::vector<double> rates;
  for (const double loss : {3.0, 2.0, 2.0, double{NAN}, 2.0, 2.0, 2.0}) {
    ReduceLROnPlateau resumed(sgd_, options);
    resumed.load_state_dict(scheduler.state_dict());
    scheduler = resumed;
    scheduler.step(loss);
    rates.push_back(sgd_.lr());
  }
  EXPECT_EQ(rates, (std::vector{1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.3}));
}

TEST_F(Schedulers, BadArgumentsAreNamedAndChangeNothing) {
  EXPECT_ERROR(StepLR(sgd_, 0), "StepLR: step_size must be at least 1");
  EXPECT_ERROR(ExponentialLR(sgd_, NAN), "ExponentialLR: gamma");
  EXPECT_ERROR(LinearLR(sgd_, {.start_factor = 0}), "start_factor");
  EXPECT_ERROR(CosineAnnealingLR(sgd_, 0), "t_max");
  EXPECT_ERROR(OneCycleLR(sgd_, {1, 2, 3}, 10), "has 2 groups, but max_lr is given for 3");
  EXPECT_ERROR(ReduceLROnPlateau(sgd_, {.factor = 1}), "factor");
  EXPECT_ERROR(SequentialLR(sgd_, {StepLR(sgd_, 1)}, {1}), "need 2 schedulers");
  SGD other = make_sgd();
  EXPECT_ERROR(SequentialLR(sgd_, {StepLR(other, 1)}, {}), "another optimizer");
  LambdaLR falling(sgd_, [](std::int64_t epoch) { return 1.0 - 2.0 * epoch; });
  EXPECT_ERROR(falling.step(), "a rate must be at least 0");
  EXPECT_EQ(falling.last_epoch(), 0);
  EXPECT_EQ(falling.get_last_lr(), (std::vector{1.0, 0.5}));
  OneCycleLR cycle(sgd_, 1, 1);
  cycle.step();
  EXPECT_ERROR(cycle.step(), "all of its 1 steps");
}

class JittedSchedule : public ModeTest {};
WEFT_JITTED_ON_EACH_DEVICE(JittedSchedule);

TEST_P(JittedSchedule, AHundredStepsCompileOneProgram) {
  const Tensor w = leaf({4, -4});
  AdamW optimizer({w});
  OneCycleLR scheduler(optimizer, 0.3, 100);
  auto step = jit([&] {
    optimizer.zero_grad();
    (w * w).sum().backward();
    optimizer.step();
    scheduler.step();
  });
  for (int i = 0; i < 29; ++i) step();
  EXPECT_DOUBLE_EQ(optimizer.lr(), 0.3);
  EXPECT_DOUBLE_EQ(optimizer.options().betas.first, 0.85);
  for (int i = 29; i < 100; ++i) step();
  EXPECT_EQ(step.stats().programs, 1);
  EXPECT_EQ(step.stats().breaks, 0);
  EXPECT_LT(std::abs(w.to_vector<double>()[0]), 0.1);
}

}  // namespace
}  // namespace weft::test
