// Tensors on a GPU: copies, precision, memory, devices and threads.
#include <cmath>
#include <limits>
#include <numeric>
#include <thread>

#include "runtime/memory/memory.h"
#include "tests/jit/cuda/training.h"
#include "tests/support/errors.h"

namespace weft::test {
namespace {

Tensor on_gpu(std::initializer_list<float> values) { return tensor(values, {.device = gpu()}); }

TEST(Copies, ALargeTensorGoesThereAndBack) {
  // More than the ring of pinned buffers holds, and no multiple of their size.
  std::vector<std::int32_t> values(10'000'003);
  std::iota(values.begin(), values.end(), 0);
  EXPECT_TRUE(tensor(values, {.device = gpu()}).to_vector<std::int32_t>() == values);
}

TEST(Copies, TheHostsMemoryMayBeReusedAtOnce) {
  std::vector<float> values(1);
  std::vector<Tensor> sent;
  for (int i = 0; i < 200; ++i) {
    values[0] = static_cast<float>(i);
    sent.push_back(tensor(values, {.device = gpu()}));
  }
  for (int i = 0; i < 200; ++i) ASSERT_EQ(sent[i].item<float>(), i);
}

TEST(Kernels, AnEmptyTensorLaunchesNothing) {
  const sim::Counters before = sim::counters();
  EXPECT_EQ((zeros({0, 3}).to(gpu()) + 1).shape(), (Shape{0, 3}));
  EXPECT_EQ((sim::counters() - before).kernels, 0);
}

TEST(Kernels, ASliceMayStartAnywhere) {
  const Tensor x = arange(4096.0);
  const Tensor moved = x.to(gpu());
  const auto twice = jit([](const Tensor& t, int start) { return t.narrow(0, start, 2048) * 2; });
  for (const int start : {0, 1, 2, 3, 4}) {
    EXPECT_EQ(twice(moved, start).to_vector<float>(), twice(x, start).to_vector<float>());
  }
}

TEST(Kernels, ASeedGivesTheCpusNumbers) {
  manual_seed(3);
  const Tensor expected = rand({1001});
  manual_seed(3);
  EXPECT_EQ(rand({1001}, {.device = gpu()}).to_vector<float>(), expected.to_vector<float>());
}

TEST(Kernels, IndicesGoPast32Bits) {
  WEFT_GPU_ONLY();
  constexpr std::int64_t kSize = (std::int64_t{1} << 31) + 5;
  const Tensor x = ones({kSize}, {.dtype = DType::Int8, .device = gpu()});
  x[kSize - 1].fill_(3);
  const Tensor y = x + x;
  EXPECT_EQ(y[kSize - 1].item<std::int64_t>(), 6);
  EXPECT_EQ(y.sum().item<std::int64_t>(), 2 * kSize + 4);
}

class HalfType : public testing::TestWithParam<DType> {
 protected:
  static double epsilon() { return GetParam() == DType::Float16 ? 0x1p-10 : 0x1p-7; }
};

TEST_P(HalfType, RoundsAsTheCpuDoes) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  // Ties for both types, float16's overflow and its subnormals.
  const Tensor x = tensor({1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F, 65519.F, 65520.F,
                           0x1p-24F, 0x1p-25F, 0x3p-25F, -kInfinity, 3.4e38F, std::nanf("")});
  std::vector<float> actual = x.to(gpu()).to(GetParam()).cpu().to_vector<float>();
  std::vector<float> expected = x.to(GetParam()).to_vector<float>();
  EXPECT_TRUE(std::isnan(actual.back()));
  actual.pop_back();
  expected.pop_back();
  EXPECT_EQ(actual, expected);
}

TEST_P(HalfType, AccumulatesInFloat32) {
  const Tensor x = ones({8, 4096}, {.dtype = GetParam()}).to(gpu());
  EXPECT_EQ(x.sum({1}).cpu().to_vector<float>(), std::vector<float>(8, 4096));
  EXPECT_EQ(matmul(x, x.t()).cpu().to_vector<float>(), std::vector<float>(64, 4096));
}

TEST_P(HalfType, ConvolvesWithinOneRounding) {
  manual_seed(0);
  const Tensor x = randn({2, 16, 9, 9}).to(GetParam());
  const Tensor w = randn({24, 16, 3, 3}).to(GetParam());
  const Tensor exact = conv2d(x.to(DType::Float64), w.to(DType::Float64), {.stride = 2});
  EXPECT_LT(relative_error(conv2d(x.to(gpu()), w.to(gpu()), {.stride = 2}).cpu(), exact),
            epsilon());
}

INSTANTIATE_TEST_SUITE_P(Cuda, HalfType, testing::Values(DType::Float16, DType::BFloat16),
                         testing::PrintToStringParamName());

// TF32 keeps 10 bits, for an error near 3e-4; float32's is near 2e-7.
TEST(Tf32, IsUsedOnlyWhereThePolicyAllows) {
  manual_seed(0);
  const Tensor x = randn({4, 64, 12, 12});
  const Tensor w = randn({64, 64, 3, 3});
  const Tensor a = randn({128, 256});
  const auto error_of = [](const auto& op, const Tensor& left, const Tensor& right) {
    return relative_error(op(left.to(gpu()), right.to(gpu())).cpu(),
                          op(left.to(DType::Float64), right.to(DType::Float64)));
  };
  const auto convolve = [](const Tensor& in, const Tensor& filter) { return conv2d(in, filter); };
  const auto multiply = [](const Tensor& l, const Tensor& r) { return matmul(l, r.t()); };
  EXPECT_LT(error_of(convolve, x, w), 1e-3);
  EXPECT_LT(error_of(multiply, a, a), 1e-5);
  {
    const ScopedTf32 strict(kStrictFloat32);
    EXPECT_LT(error_of(convolve, x, w), 1e-5);
  }
  const ScopedTf32 everywhere({.convolution = true, .matmul = true});
  EXPECT_LT(error_of(multiply, a, a), 1e-3);
  // A real library is free not to use it.
  if (sim::simulated()) {
    EXPECT_GT(error_of(multiply, a, a), 1e-5);
  }
}

TEST(OutOfMemory, IsAnErrorThatLosesNothing) {
  const Tensor count = on_gpu({0});
  const auto step = jit([&](std::int64_t size) {
    count.add_(1);
    Tensor doubled = count.expand({size}) * 2;
    count.add_(10);
    return doubled;
  });
  EXPECT_OUT_OF_MEMORY(step(std::int64_t{1} << 38), "cuda:0 is out of memory");
  EXPECT_EQ(count.item<float>(), 1);
  EXPECT_EQ(step(2).to_vector<float>(), (std::vector<float>{4, 4}));
}

TEST(OutOfMemory, GivesCachedBlocksBackFirst) {
  WEFT_SIMULATED_ONLY();
  constexpr std::size_t kMiB = 1 << 20;
  memory_of(gpu()).empty_cache();
  const sim::MemoryLimit limit(0, 10 * kMiB);
  static_cast<void>(Buffer(gpu(), 6 * kMiB));
  const Buffer held(gpu(), 8 * kMiB);
  EXPECT_OUT_OF_MEMORY(Buffer(gpu(), 4 * kMiB), "cuda:0 is out of memory");
}

TEST(Devices, MixingThemIsAnError) {
  EXPECT_ERROR(on_gpu({1, 2}) + ones({2}), "is on cuda:0, but other is on cpu");
  EXPECT_ERROR(nn::Linear(2, 2)(on_gpu({1, 2})), "is on cuda:0");
  EXPECT_ERROR(ones({2}).add_(on_gpu({1, 2})), "cuda:0");
  EXPECT_ERROR(ones({2}).to(Device::cuda(cuda_device_count())), "is not available");
}

TEST(Devices, AJittedFunctionMayCrossThem) {
  const auto there_and_back =
      jit([](const Tensor& x) { return ((x + 1).to(gpu()) * 2).cpu() + 1; });
  for (const float x : {1.F, 2.F, 3.F}) {
    EXPECT_EQ(there_and_back(tensor({x})).item<float>(), 2 * x + 3);
  }
}

TEST(Devices, TwoGpusTakeTurns) {
  if (cuda_device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const auto square = jit([](const Tensor& x) { return matmul(x, x) + 1; });
  Tensor x = zeros({1, 1});
  for (int i = 0; i < 6; ++i) x = square(x.to(Device::cuda(i % 2)));
  EXPECT_EQ(x.item<float>(), 458'330);
  EXPECT_ERROR(x + x.to(gpu()), "is on cuda:1, but other is on cuda:0");
}

// The threads share one program and each captures one of its own, among eager ops and reads.
TEST(Threads, ShareADevice) {
  const Tensor weight = ones({2, 2, 1, 1}).to(gpu());
  const auto body = [&](const Tensor& x) { return conv2d(x + 1, weight).sum(); };
  const auto shared = jit(body);
  const auto work = [&](int thread) {
    const auto own = jit(body);
    for (int i = 0; i < 25; ++i) {
      const auto value = static_cast<float>(100 * thread + i);
      const Tensor x = full({1, 2, 2, 2}, value).to(gpu());
      EXPECT_EQ((shared(x) + own(x)).item<float>(), 32 * (value + 1));
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 8; ++thread) {
      threads.emplace_back([&, thread] { EXPECT_NO_THROW(work(thread)); });
    }
  }
  EXPECT_EQ(shared.stats().programs, 1);
}

TEST(Threads, OneMayFreeWhatAnotherMade) {
  Tensor made;
  std::thread([&] { made = on_gpu({1, 2}) + on_gpu({2, 3}); }).join();
  std::thread([&] {
    EXPECT_EQ(made.to_vector<float>(), (std::vector<float>{3, 5}));
    made = Tensor();
  }).join();
  std::thread([] { EXPECT_NO_THROW(memory_of(gpu()).empty_cache()); }).join();
}

}  // namespace
}  // namespace weft::test
