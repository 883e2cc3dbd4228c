// What a ResNet-50 training step compiles and launches. tests/jit/cuda counts the launches on a
// GPU.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>

#include "frontend/tensor/jit_state.h"
#include "tests/support/step_counts.h"
#include "tests/support/trainer.h"
#if WEFT_WITH_CUDA
#include "tests/sim/sim.h"
#endif

namespace weft::test {
namespace {

void expect_one_program_in_100_steps(Device device) {
  Trainer trainer(models::resnet50(), device, DType::Float32);
  for (int step = 0; step < 100; ++step) {
    trainer.optimizer.set_lr(1e-4 * std::pow(0.9, step));
    trainer.train(Batch::random({2, 3, 32, 32}, 1000)).item<float>();
  }
  EXPECT_EQ(trainer.step.stats().calls, 100);
  EXPECT_EQ(trainer.step.stats().programs, 1);
}

class ResNetStep : public ::testing::Test {
 protected:
  // Which algorithm a call uses changes no count.
  ResNetStep() { set_tuning_enabled(false); }
};

#if WEFT_WITH_CPU
TEST_F(ResNetStep, LaunchesLittleBetweenConvolutionsOnTheCpu) {
  Trainer trainer(models::resnet50(), Device::cpu(), DType::Float32);
  for (const int batch : {1, 16}) {
    trainer.train(Batch::random({batch, 3, 224, 224}, 1000));
    EXPECT_EQ(excess_launches(detail::last_report(trainer.step)), std::vector<std::string>())
        << "at batch " << batch;
  }
}

TEST_F(ResNetStep, ChangingRatesAndFreshBatchesCompileOneProgramOnTheCpu) {
  expect_one_program_in_100_steps(Device::cpu());
}
#endif

#if WEFT_WITH_CUDA
TEST_F(ResNetStep, ChangingRatesAndFreshBatchesCompileOneProgramOnCuda) {
  std::optional<sim::DryRun> dry_run;
  if (sim::simulated()) dry_run.emplace();
  expect_one_program_in_100_steps(Device::cuda());
}

// tests/jit/cuda pins the training step in float32.
TEST_F(ResNetStep, LaunchesAndBytesUnderAutocastOnCuda) {
  if (!sim::simulated()) GTEST_SKIP() << "the counts are those of the simulated device";
  const sim::DryRun dry_run;
  Trainer trainer(models::resnet50(), Device::cuda(), DType::Float32);
  const Batch batch = Batch::random({16, 3, 224, 224}, 1000);
  const AutocastGuard autocast(DType::BFloat16);
  trainer.train(batch).item<float>();  // Its label check must end within the dry run.
  EXPECT_LE(trainer.step.stats().kernels, 500);
  EXPECT_LE(trainer.step.stats().bytes_moved >> 20, 6700);
  for (const ir::LaunchReport& launch : detail::last_report(trainer.step).launches) {
    EXPECT_TRUE(launch.kind != "convolution" || launch.name.find("bfloat16") != std::string::npos)
        << launch.name;
  }

  const NoGradGuard no_grad;
  trainer.net.eval();
  const auto infer = jit([&](const Tensor& images) { return trainer.net(images); });
  infer(batch.images.to(Device::cuda()));
  EXPECT_LE(infer.stats().kernels, 115);
  EXPECT_LE(infer.stats().bytes_moved >> 20, 1660);
}
#endif

}  // namespace
}  // namespace weft::test
