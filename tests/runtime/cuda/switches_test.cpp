// Early start and the parallel branch may be turned off, and change no bit.
#include "runtime/cuda/switches.h"

#include <array>
#include <cstdlib>
#include <span>
#include <vector>

#include "tests/jit/cuda/scoped_executor.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

constexpr const char* kEarlyStart = "WEFT_CUDA_EARLY_START";
constexpr const char* kParallelBranch = "WEFT_CUDA_PARALLEL_BRANCH";

// While one lives, programs are loaded afresh, under these values of the switches.
class Switched {
 public:
  Switched(const char* early_start, const char* parallel_branch) {
    setenv(kEarlyStart, early_start, /*overwrite=*/1);
    setenv(kParallelBranch, parallel_branch, /*overwrite=*/1);
  }
  ~Switched() {
    unsetenv(kEarlyStart);
    unsetenv(kParallelBranch);
  }
  Switched(const Switched&) = delete;
  Switched& operator=(const Switched&) = delete;

 private:
  ScopedExecutor afresh_;
};

constexpr std::array<std::array<const char*, 2>, 4> kSettings = {
    {{"0", "0"}, {"1", "0"}, {"0", "1"}, {"1", "1"}}};

TEST(Switches, EachTurnsOffItsOverlapAndChangesNoBit) {
  manual_seed(0);
  const Tensor x = randn({4, 4}).to(gpu());
  const Tensor y = randn({4, 4}).to(gpu());
  std::vector<float> expected;
  for (const auto& [early_start, parallel_branch] : kSettings) {
    const Switched switched(early_start, parallel_branch);
    const auto f = jit([&] {
      const Tensor aside = matmul(x, x);
      return matmul(aside, matmul(matmul(y, y) + 1, y) * 2);
    });
    const sim::Counters before = sim::counters();
    f();
    const std::vector<float> replayed = f().to_vector<float>();
    if (expected.empty()) expected = replayed;
    EXPECT_EQ(replayed, expected);
    if (!sim::simulated()) continue;
    const sim::Counters counted = sim::counters() - before;
    EXPECT_EQ(counted.early_starts > 0, *early_start == '1');
    EXPECT_EQ(counted.on_branches > 0, *parallel_branch == '1');
  }
}

TEST(Switches, TakeTheWordsOfEverySwitch) {
  const Switched switched("off", "Yes");
  EXPECT_FALSE(cuda::early_start_enabled());
  EXPECT_TRUE(cuda::parallel_branch_enabled());
}

TEST(Switches, TakeNoOtherWord) {
  const Tensor x = ones({2}).to(gpu());
  const Switched switched("never", "1");
  EXPECT_ERROR((x + x).to_vector<float>(),
               "WEFT_CUDA_EARLY_START: expected 1, on, true or yes, or 0, off, false or no, but "
               "got 'never'");
}

// A race would change some bit in some step, and training carries that into every weight.
TEST(Switches, ChangeNoBitOfResNet50sTraining) {
  WEFT_GPU_ONLY();
  constexpr int kSteps = 20;
  const ScopedTuning prefer_deterministic_plans(false);
  manual_seed(0);
  const Batch batch = Batch::random({16, 3, 224, 224}, 1000);
  Trainer trainer(models::resnet50(), gpu(), DType::Float32);
  StateDict start = trainer.net.state_dict();
  for (auto& [name, value] : start) value = value.clone();

  const auto train = [&](const char* early_start, const char* parallel_branch) {
    const Switched switched(early_start, parallel_branch);
    trainer.net.load_state_dict(start);
    optim::SGD optimizer(trainer.net.parameters(), {.lr = 0.002, .momentum = 0.9});
    const auto step = jit([&](const Tensor& images, const Tensor& labels) {
      optimizer.zero_grad();
      cross_entropy(trainer.net(images), labels).backward();
      optimizer.step();
    });
    const Tensor images = batch.images.to(gpu());
    const Tensor labels = batch.labels.to(gpu());
    for (int i = 0; i < kSteps; ++i) step(images, labels);
    return trainer.net.state_dict().at("conv1.weight").to_vector<float>();
  };
  const std::vector<float> expected = train("0", "0");
  ASSERT_TRUE(train("0", "0") == expected) << "training does not repeat even with both off";
  for (const auto& [early_start, parallel_branch] : std::span(kSettings).subspan(1)) {
    EXPECT_TRUE(train(early_start, parallel_branch) == expected)
        << kEarlyStart << '=' << early_start << ", " << kParallelBranch << '=' << parallel_branch;
  }
}

}  // namespace
}  // namespace weft::test
