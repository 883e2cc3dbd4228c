// The child of a process that has already run ops, compiled and used its threads.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

#include <cstdint>
#include <functional>
#include <iostream>
#include <thread>
#include <vector>

#include "frontend/data/prefetcher.h"

namespace weft {
namespace {

class Fork : public testing::Test {
 protected:
  Fork() { set_num_threads(2); }
  ~Fork() override { set_num_threads(threads_); }

  static bool holds_in_a_child(const std::function<bool()>& claim) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);  // Ends one that hangs.
      try {
        _exit(claim() ? 0 : 1);
      } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        _exit(2);
      }
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
  }

  // Generated kernels, a generated product and one of oneDNN's, each large enough for all threads.
  static bool computes(std::int64_t images) {
    const Tensor x = ones({images, 16, 34, 34});
    const Tensor y =
        conv2d(relu(conv2d(x, ones({16, 1, 3, 3}), {}, {.groups = 16})), ones({64, 16, 1, 1}));
    return y.amin().item<float>() == 144;
  }

 private:
  int threads_ = get_num_threads();
};

TEST_F(Fork, TheChildRunsOldProgramsAndCompilesNewOnes) {
  auto net = models::resnet18();
  net.eval();
  const NoGradGuard no_grad;
  const Tensor x = randn({1, 3, 32, 32});
  const auto jitted = jit([](const Tensor& a) { return tanh(a).sum(); });
  const Tensor large = randn({1 << 18});
  const auto before = jitted(large).item<float>();
  ASSERT_TRUE(computes(2));
  EXPECT_TRUE(holds_in_a_child([&] {
    return jitted(large).item<float>() == before && computes(2) && net(x).size(1) == 1000 &&
           holds_in_a_child([] { return computes(3); });
  }));
  EXPECT_TRUE(computes(2));
}

TEST_F(Fork, NoLockOfAnotherThreadStaysHeld) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the allocator of GCC 14's sanitizer leaves its own locks held in a child";
#endif
  ASSERT_TRUE(computes(1));
  std::vector<std::jthread> busy(3);
  for (std::jthread& thread : busy) {
    thread = std::jthread([](const std::stop_token& stop) {
      for (std::int64_t size = 2; !stop.stop_requested(); size = 2 + (size + 1) % 5000)
        (randn({size}) + 1).sum().item<float>();
    });
  }
  for (std::int64_t round = 0; round < 40; ++round) {
    ASSERT_TRUE(holds_in_a_child([&] {
      for (std::int64_t size = 2; size < 50; ++size)
        (randn({size * round + 2}) + 1).sum().item<float>();
      return computes(1);
    }));
  }
}

TEST_F(Fork, ALoadersThreadsStartAgain) {
  data::Prefetcher<std::int64_t> items(0, 20, /*threads=*/2, /*ahead=*/3,
                                       [](std::int64_t number, const auto&) { return number; });
  ASSERT_EQ(items.take(), 0);
  const auto gives_the_rest = [&] {
    std::int64_t next = 1;
    while (next < 20 && items.take() == next) ++next;
    return next == 20;
  };
  EXPECT_TRUE(holds_in_a_child(gives_the_rest));
  EXPECT_TRUE(holds_in_a_child([&] { return std::destroy_at(&items), true; }));
  EXPECT_TRUE(gives_the_rest());
}

TEST_F(Fork, AGpuIsRefusedWithTheReason) {
  if (cuda_device_count() == 0) GTEST_SKIP() << "no CUDA device";
  const auto add_on_gpu = [] {
    return (ones({4}, {.device = Device::cuda()}) + 1).sum().item<float>();
  };
  ASSERT_EQ(add_on_gpu(), 8);
  EXPECT_TRUE(holds_in_a_child([&] {
    try {
      add_on_gpu();
    } catch (const Error& error) {
      return std::string(error.what()).find("forked") != std::string::npos && computes(1);
    }
    return false;
  }));
  EXPECT_EQ(add_on_gpu(), 8);
}

}  // namespace
}  // namespace weft
