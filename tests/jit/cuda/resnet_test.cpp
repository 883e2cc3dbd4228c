// The ResNet-50 training step on CUDA.
#include <algorithm>
#include <map>
#include <string>

#include "frontend/tensor/jit_state.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/step_counts.h"

namespace weft::test {
namespace {

constexpr std::int64_t kImageNetClasses = 1000;
// Each of the 53 has three directions, but the images need no gradient.
constexpr std::int64_t kConvolutions = 3 * 53 - 1;

using ResNetTrainer = Trainer<models::ResNet>;

models::ResNet seeded_resnet50() {
  manual_seed(0);
  return models::resnet50();
}

std::int64_t cudnn_launches(const ir::ProgramReport& report) {
  return std::ranges::count_if(report.launches, [](const ir::LaunchReport& launch) {
    return launch.name.find("cuDNN") != std::string::npos;
  });
}

// The simulated cuda:0 is sm_90, and cuda:1 is sm_80.
class FullSizeStep : public testing::TestWithParam<int> {};

TEST_P(FullSizeStep, CompilesWithoutSpillsAndGetsCudnnPlans) {
  WEFT_SIMULATED_ONLY();
  for (const std::int64_t size : {1, 16}) {
    ResNetTrainer trainer(seeded_resnet50(), Device::cuda(GetParam()), DType::Float32);
    SCOPED_TRACE(testing::Message() << "batch " << size);
    const Batch batch = Batch::random({size, 3, 224, 224}, kImageNetClasses);
    const sim::DryRun dry_run;
    const sim::Counters before = sim::counters();
    trainer.train(batch).item<float>();
    const sim::Counters counted = sim::counters() - before;

    const ir::ProgramReport report = detail::last_report(trainer.step);
    EXPECT_EQ(cudnn_launches(report), kConvolutions);
    EXPECT_EQ(counted.convolutions, kConvolutions);
    EXPECT_EQ(counted.matmuls, 3);
    EXPECT_EQ(excess_launches(report), std::vector<std::string>());
    EXPECT_EQ(counted.launches, std::ssize(report.launches));
    EXPECT_LE(counted.launches, size == 1 ? 315 : 445);
    EXPECT_LE(trainer.step.stats().bytes_moved >> 20, size == 1 ? 1370 : 11000);
    EXPECT_FALSE(dry_run.kernels().empty());
    EXPECT_EQ(dry_run.spilling_kernels(), std::vector<std::string>());
  }
}

INSTANTIATE_TEST_SUITE_P(ResNet50, FullSizeStep, testing::Range(0, sim::kDevices),
                         [](const auto& device) {
                           return "sm_" + std::to_string(sim::kArchitectures[device.param]);
                         });

TEST(ResNet50, TrainsInBfloat16WithEveryWeightGradientOnTheParallelBranch) {
  WEFT_SIMULATED_ONLY();
  models::ResNet net = seeded_resnet50();
  const Batch batch = Batch::random({16, 3, 224, 224}, kImageNetClasses);
  const sim::DryRun dry_run;
  net.to(gpu());
  optim::SGD optimizer(net.parameters(), ResNetTrainer::kSgd);
  const auto step = jit([&](const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    const AutocastGuard autocast(DType::BFloat16);
    const Tensor loss = cross_entropy(net(images), labels);
    loss.backward();
    optimizer.step();
    return loss;
  });
  const Tensor images = batch.images.to(gpu());
  const Tensor labels = batch.labels.to(gpu());
  for (int i = 0; i < 3; ++i) step(images, labels).item<float>();
  const sim::Counters before = sim::counters();
  step(images, labels).item<float>();
  EXPECT_LE(step.stats().kernels, 360) << step.explain();
  EXPECT_GE((sim::counters() - before).on_branches, 53);
  EXPECT_EQ(dry_run.spilling_kernels(), std::vector<std::string>());
}

TEST(ResNet50, InfersInBfloat16WithALaunchForEachConvolutionAndFewMore) {
  WEFT_SIMULATED_ONLY();
  models::ResNet net = seeded_resnet50();
  const Tensor images = randn({16, 3, 224, 224});
  const sim::DryRun dry_run;
  net.to(gpu());
  net.eval();
  const NoGradGuard no_grad;
  const AutocastGuard autocast(DType::BFloat16);
  const auto infer = jit(net);
  infer(images.to(gpu()));
  EXPECT_LE(infer.stats().kernels, 65) << infer.explain();
}

TEST(ResNet50, TrainsAtFullSize) {
  WEFT_GPU_ONLY();
  ResNetTrainer trainer(seeded_resnet50(), gpu(), DType::Float32);
  trainer.optimizer.set_lr(0.002);
  const Batch batch = Batch::random({16, 3, 224, 224}, kImageNetClasses);
  const auto first = trainer.train(batch).item<float>();
  for (int i = 0; i < 18; ++i) trainer.train(batch);
  EXPECT_LT(trainer.train(batch).item<float>(), first / 2);
  EXPECT_EQ(trainer.step.stats().programs, 1);
}

// All that one step computes, on the CPU.
struct StepResult {
  double loss = 0;
  std::map<std::string, std::vector<double>> gradients;
  std::map<std::string, std::vector<double>> state;

  std::vector<double> whole_gradient() const {
    std::vector<double> all;
    for (const auto& [name, values] : gradients)
      all.insert(all.end(), values.begin(), values.end());
    return all;
  }
};

// On CUDA this is the program's second run from the same start, and so a graph's replay.
StepResult small_step(Device device, DType dtype) {
  models::ResNet net = seeded_resnet50();
  // The smallest size that leaves the last stage more than one position.
  const Batch batch = Batch::random({2, 3, 33, 33}, kImageNetClasses);
  StateDict start = net.state_dict();
  for (auto& [name, value] : start) value = value.clone();

  ResNetTrainer trainer(std::move(net), device, dtype);
  if (device.is_cuda()) {
    {
      const sim::DryRun only_on_a_real_gpu;
      trainer.train(batch).item<double>();
    }
    trainer.net.load_state_dict(start);
    trainer.optimizer = optim::SGD(trainer.net.parameters(), ResNetTrainer::kSgd);
  }
  StepResult result{.loss = trainer.train(batch).item<double>()};
  EXPECT_EQ(trainer.step.stats().programs, 1);
  for (const auto& [name, parameter] : trainer.net.named_parameters()) {
    result.gradients[name] = parameter.grad().cpu().to_vector<double>();
  }
  for (const auto& [name, value] : trainer.net.state_dict()) {
    result.state[name] = value.cpu().to_vector<double>();
  }
  return result;
}

const StepResult& exact_step() {
  static const StepResult result = small_step(Device::cpu(), DType::Float64);
  return result;
}

TEST(ResNet50, ASmallStepMatchesTheCpuInFloat64) {
  constexpr double kBound = 1e-7;
  const StepResult actual = small_step(gpu(), DType::Float64);
  const StepResult& exact = exact_step();
  EXPECT_NEAR(actual.loss, exact.loss, kBound * exact.loss);
  ASSERT_EQ(exact.gradients.size(), 161);
  for (const auto& [name, values] : exact.gradients) {
    EXPECT_LT(relative_error(actual.gradients.at(name), values), kBound) << name << ".grad";
  }
  for (const auto& [name, values] : exact.state) {
    EXPECT_LT(relative_error(actual.state.at(name), values), kBound) << name;
  }
}

// The forward pass and the head's gradient are continuous, so rounding moves them little: the loss
// by 2e-6. The other gradients jump when a rounding flips a ReLU, which at this size is a large
// share of a channel: the whole is off by 7e-5 with no flip, and by 3e-2 in the CPU's own float32
// step.
TEST(ResNet50, ASmallStepMatchesTheCpuInFloat32) {
  const ScopedTf32 strict(kStrictFloat32);
  const StepResult actual = small_step(gpu(), DType::Float32);
  const StepResult& exact = exact_step();
  EXPECT_NEAR(actual.loss, exact.loss, 1e-4 * exact.loss);
  for (const auto& [name, values] : exact.state) {
    if (name.find("running_") == std::string::npos) continue;
    EXPECT_LT(relative_error(actual.state.at(name), values), 1e-3) << name;
  }
  EXPECT_LT(relative_error(actual.gradients.at("fc.weight"), exact.gradients.at("fc.weight")),
            1e-3);
  EXPECT_LT(relative_error(actual.whole_gradient(), exact.whole_gradient()), 0.1);
}

}  // namespace
}  // namespace weft::test
