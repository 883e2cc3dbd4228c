// Threads that share things. A program of its own, so that ThreadSanitizer needs little built.
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "tests/support/errors.h"

namespace weft {
namespace {

constexpr int kThreads = 8;
constexpr int kCalls = 25;

void on_each_thread(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

TEST(Threads, ServeOneModel) {
  const nn::Linear layer(16, 16);
  {
    const NoGradGuard no_grad;
    layer.weight.fill_(2);
    layer.bias.fill_(1);
  }
  const auto serve = jit([&](const Tensor& x) { return relu(layer(x)).sum(); });
  on_each_thread([&](int thread) {
    const NoGradGuard no_grad;
    for (int call = 0; call < kCalls; ++call) {
      EXPECT_EQ(serve(full({4, 16}, 1.0 * thread)).item<int>(), 64 * (32 * thread + 1));
      EXPECT_FALSE(serve.explain().empty());
    }
  });
  EXPECT_EQ(serve.stats().programs, 1);
  EXPECT_EQ(serve.stats().calls, kThreads * kCalls);
}

TEST(Threads, TrainTheirOwnWeightsWithOneStep) {
  const auto step = jit([](const Tensor& w, const Tensor& x, optim::SGD& sgd) {
    sgd.zero_grad();
    (w * x).sum().backward();
    sgd.step();
  });
  on_each_thread([&](int thread) {
    const Tensor w = zeros({4}, {.requires_grad = true});
    optim::SGD sgd({w}, {.lr = 1});
    for (int call = 0; call < kCalls; ++call) step(w, full({4}, 1.0 * thread), sgd);
    EXPECT_EQ(w.to_vector<int>(), std::vector(4, -thread * kCalls));
  });
  EXPECT_EQ(step.stats().programs, 1);
}

TEST(Threads, DifferentiateThroughOneFunctionAndOneView) {
  const Tensor w = full({2, 3}, 3.0, {.requires_grad = true});
  const Tensor row = w[1];
  const auto forward = jit([&](double k) { return (row * row * k).sum(); });
  on_each_thread([&](int thread) {
    for (int call = 0; call < kCalls; ++call) {
      const Tensor gradient = autograd::grad({forward(thread)}, {w}).front();
      EXPECT_EQ(gradient.sum().item<int>(), 18 * thread);
    }
  });
}

TEST(Threads, AccumulateIntoOneLeaf) {
  const Tensor w = ones({4}, {.requires_grad = true});
  const auto forward = jit([&] { return (w * 2).sum(); });
  on_each_thread([&](int thread) {
    for (int call = 0; call < kCalls; ++call) (thread % 2 ? forward() : (w * 2).sum()).backward();
  });
  EXPECT_EQ(w.grad().to_vector<int>(), std::vector(4, 2 * kThreads * kCalls));
}

TEST(Threads, EvictEachOthersPrograms) {
  const auto f = jit([](const Tensor& x) { return (x + 1).sum(); }, {.max_programs = 2});
  on_each_thread([&](int thread) {
    for (int call = 0; call < kCalls; ++call) {
      const int length = 1 + (thread + call) % 5;
      EXPECT_EQ(f(ones({length})).item<int>(), 2 * length);
    }
  });
}

TEST(Threads, KeepTheirErrorsToThemselves) {
  const Tensor logits = zeros({1, 2});
  const auto loss = jit([&](const Tensor& labels) { return cross_entropy(logits, labels); });
  on_each_thread([&](int thread) {
    for (int call = 0; call < kCalls; ++call) {
      if (thread % 2 == 0) {
        EXPECT_ERROR(loss(tensor({2})), "out of range");
      } else {
        EXPECT_FLOAT_EQ(loss(tensor({1})).item<float>(), 0.6931472F);
      }
    }
  });
}

}  // namespace
}  // namespace weft
