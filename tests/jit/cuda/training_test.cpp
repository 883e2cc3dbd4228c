// A small network, trained through CUDA Graphs.
#include <cmath>

#include "runtime/memory/memory.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

constexpr std::int64_t kClasses = 4;

struct SmallNet : nn::Module {
  nn::Conv2d stem{3, 8, 3, {.padding = 1, .bias = false}};
  nn::BatchNorm2d norm{8};
  nn::Conv2d mix{8, 8, 1};
  nn::Linear head{8, kClasses};
  WEFT_MEMBERS(stem, norm, mix, head)

  static SmallNet seeded() {
    manual_seed(0);
    return {};
  }

  Tensor operator()(const Tensor& images) const {
    const Tensor x = max_pool_2d(relu(norm(stem(images))), {.kernel_size = 2});
    return head(relu(x + mix(x)).mean({2, 3}));
  }
};

using SmallTrainer = Trainer<SmallNet>;

Batch small_batch(std::int64_t size = 4) { return Batch::random({size, 3, 8, 8}, kClasses); }

std::vector<double> joined(const std::vector<Tensor>& tensors) {
  std::vector<double> all;
  for (const Tensor& tensor : tensors) {
    const NoGradGuard no_grad;
    const std::vector<double> values = tensor.cpu().to_vector<double>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

// The same float64 network on the CPU and on the GPU.
class Training : public testing::Test {
 protected:
  static constexpr double kRounding = 1e-9;

  void train_both(const Batch& batch) {
    cpu_losses_.push_back(cpu_.train(batch));
    gpu_losses_.push_back(gpu_.train(batch));
  }

  void expect_same() const {
    for (std::size_t i = 0; i < cpu_losses_.size(); ++i) {
      ASSERT_LT(relative_error(gpu_losses_[i], cpu_losses_[i]), kRounding) << "step " << i;
    }
    EXPECT_LT(relative_error(joined(gpu_.net.parameters()), joined(cpu_.net.parameters())),
              kRounding);
    EXPECT_LT(relative_error(joined(gpu_.net.buffers()), joined(cpu_.net.buffers())), kRounding);
  }

  SmallTrainer cpu_{SmallNet::seeded(), Device::cpu(), DType::Float64};
  SmallTrainer gpu_{SmallNet::seeded(), gpu(), DType::Float64};
  std::vector<Tensor> cpu_losses_;
  std::vector<Tensor> gpu_losses_;
};

// No loss is read until the end, so the host runs far ahead of the device.
TEST_F(Training, FreshBatchesAndKeptLossesNeedNoCaptureAfterTheThirdStep) {
  sim::Counters after_third;
  for (int i = 0; i < 100; ++i) {
    if (i == 3) after_third = sim::counters();
    cpu_.optimizer.set_lr(0.05 * std::pow(0.98, i));
    gpu_.optimizer.set_lr(cpu_.optimizer.lr());
    train_both(small_batch());
  }
  EXPECT_EQ(gpu_.step.stats().programs, 1);
  if (sim::simulated()) {
    const sim::Counters counted = sim::counters() - after_third;
    EXPECT_EQ(counted.captures, 0);
    EXPECT_EQ(counted.replays, 97);
    EXPECT_EQ(counted.launches, 0);
    EXPECT_EQ(counted.kernels + counted.convolutions + counted.matmuls,
              97 * gpu_.step.stats().kernels);
  }
  expect_same();
}

TEST_F(Training, ASteadyStepTakesNoMemoryFromTheDriver) {
  WEFT_SIMULATED_ONLY();
  memory_of(gpu()).empty_cache();
  for (int i = 0; i < 3; ++i) gpu_.train(small_batch()).item<double>();
  const sim::Counters before = sim::counters();
  for (int i = 0; i < 20; ++i) gpu_.train(small_batch()).item<double>();
  EXPECT_EQ((sim::counters() - before).allocations, 0);
}

TEST_F(Training, AReplayFollowsALoadedCheckpoint) {
  for (int i = 0; i < 4; ++i) train_both(small_batch());
  manual_seed(1);
  const SmallNet other;
  cpu_.net.load_state_dict(other.state_dict());
  gpu_.net.load_state_dict(other.state_dict());
  for (int i = 0; i < 3; ++i) train_both(small_batch());
  expect_same();
}

TEST_F(Training, KeptGradientsAndWeightsSurviveLaterReplays) {
  std::vector<std::pair<Tensor, Tensor>> kept;
  for (int i = 0; i < 6; ++i) {
    train_both(small_batch());
    kept.emplace_back(gpu_.net.stem.weight.grad(), cpu_.net.stem.weight.grad());
    const NoGradGuard no_grad;
    kept.emplace_back(gpu_.net.stem.weight.clone(), cpu_.net.stem.weight.clone());
  }
  for (const auto& [actual, expected] : kept) {
    EXPECT_LT(relative_error(actual.cpu(), expected), kRounding);
  }
  expect_same();
}

TEST_F(Training, TuningDoesNotUpdateTheWeights) {
  const ScopedTuning tuning(true);
  for (int i = 0; i < 3; ++i) train_both(small_batch(2));
  expect_same();
}

TEST_F(Training, ABadLabelThrowsAndLeavesTheWeights) {
  for (const std::int64_t label : {kClasses, std::int64_t{-1}, std::int64_t{1} << 40}) {
    const std::vector<double> before = joined(gpu_.net.parameters());
    const Batch bad{small_batch().images, tensor<std::int64_t>({0, 1, label, 2})};
    EXPECT_ERROR(gpu_.train(bad).item<double>(), "is out of range");
    EXPECT_THROW(cpu_.train(bad).item<double>(), Error);
    EXPECT_EQ(joined(gpu_.net.parameters()), before);
    train_both(small_batch());
  }
  expect_same();
}

TEST(Autocast, AHalfPrecisionStepIsCloseToFloat32) {
  SmallTrainer exact(SmallNet::seeded(), Device::cpu(), DType::Float32);
  const Batch batch = small_batch();
  const auto loss = exact.train(batch).item<double>();
  for (const auto& [dtype, epsilon] :
       {std::pair(DType::Float16, 0x1p-10), {DType::BFloat16, 0x1p-7}}) {
    SmallTrainer trainer(SmallNet::seeded(), gpu(), DType::Float32);
    const AutocastGuard autocast(dtype);
    EXPECT_NEAR(trainer.train(batch).item<double>(), loss, 2 * epsilon * loss) << dtype;
    // The head's gradient lies before any ReLU, whose mask a rounding may flip.
    EXPECT_LT(relative_error(trainer.net.head.weight.grad().cpu(), exact.net.head.weight.grad()),
              8 * epsilon)
        << dtype;
  }
}

}  // namespace
}  // namespace weft::test
