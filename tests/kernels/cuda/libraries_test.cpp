// Where NVIDIA's libraries ask more of their caller than a usual run shows.
#include "runtime/cuda/libraries.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <optional>
#include <thread>
#include <tuple>
#include <vector>

#include "frontend/tensor/jit_state.h"
#include "kernels/cuda/cudnn_session.h"
#include "runtime/memory/foreign_stream.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

class WithBias : public testing::TestWithParam<DType> {};

// The numbers are small integers, which every type holds exactly.
TEST_P(WithBias, AMatmulAddsItInEveryLayout) {
  manual_seed(0);
  const auto small = [](const Shape& shape) { return randint(-2, 3, shape).to(GetParam()); };
  const auto layer = [](const Tensor& x, const Tensor& w, const Tensor& b, bool transposed) {
    return matmul(x, transposed ? w.t() : w) + b;
  };
  for (const auto& [m, n, k] : {std::tuple(16, 32, 8), {5, 7, 3}, {1, 9, 17}}) {
    for (const bool transposed : {false, true}) {
      const Tensor x = small({m, k});
      const Tensor w = transposed ? small({n, k}) : small({k, n});
      const Tensor b = small({n});
      auto jitted = jit(layer);
      EXPECT_EQ(jitted(x.to(gpu()), w.to(gpu()), b.to(gpu()), transposed).cpu().to_vector<float>(),
                layer(x, w, b, transposed).to_vector<float>());
      // A real library is free to have no such algorithm.
      if (sim::simulated() && m > 1) {
        EXPECT_THAT(detail::last_report(jitted).launches.at(0).name,
                    testing::HasSubstr("with bias"));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, WithBias,
                         testing::Values(DType::Float16, DType::BFloat16, DType::Float32,
                                         DType::Float64),
                         testing::PrintToStringParamName());

TEST(Autocast, OneLaunchCastsTheWeightsOfAllLayersOnEveryReplay) {
  constexpr std::int64_t kLayers = 8;
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  for (std::int64_t i = 0; i < kLayers; ++i) {
    weights.push_back(eye(8).to(gpu()));
    biases.push_back(ones({8}).to(gpu()));
  }
  auto network = jit([&](Tensor x) {
    const AutocastGuard autocast(DType::BFloat16);
    for (std::int64_t i = 0; i < kLayers; ++i) x = linear(x, weights[i], biases[i]);
    return x;
  });
  const Tensor x = zeros({4, 8}).to(gpu());
  for (int call = 1; call <= 4; ++call) {
    EXPECT_EQ(network(x).cpu().to_vector<int>(), std::vector<int>(32, call % 2 == 1 ? kLayers : 0));
    for (const Tensor& weight : weights) weight.neg_();
  }
  if (sim::simulated()) {
    EXPECT_EQ(network.stats().kernels, 1 + kLayers);
  }
}

TEST(Streams, AreOrderedWithTheLegacyDefaultOne) {
  const Tensor x = tensor({1.F, 2.F}).to(gpu());
  hand_to_stream(gpu(), nullptr);
  take_from_stream(gpu(), nullptr);
  EXPECT_EQ(x.to_vector<float>(), (std::vector<float>{1, 2}));
}

TEST(Cudnn, DescribesTheGpu) {
  EXPECT_THAT(cuda::CudnnSession::of(cuda::Context::of(gpu())).device_json(),
              testing::ContainsRegex("multiProcessorCount.*[}]\\s*$"));
}

TEST(Threads, OneThatNeverUsedCudaMayDestroyAProgram) {
  auto f = std::optional(matmuls_side_by_side());
  const Tensor x = ones({2, 2}).to(gpu());
  const Tensor y = ones({2, 2}).to(gpu());
  (*f)(x, y);
  const Tensor replayed = (*f)(x, y);
  std::thread([&] { f.reset(); }).join();
  EXPECT_EQ(replayed.to_vector<float>(), std::vector<float>(4, 32));
}

using LibrariesDeathTest = InAFreshProcess;

TEST_F(LibrariesDeathTest, ACudnnForAnotherCudaIsRefused) {
  const auto start = [] {
    cuda::Overrides libraries = cuda::overrides();
    libraries.cudnn->cudnnGetCudartVersion = [] { return std::size_t{12'090}; };
    cuda::override_libraries(libraries);
    std::exit(cuda_device_count());
  };
  EXPECT_EXIT(start(), testing::ExitedWithCode(0), "libcudnn.so.9 is the build for CUDA 12");
}

TEST_F(LibrariesDeathTest, AnOldDriverIsWarnedOf) {
  const auto start = [] {
    cuda::Overrides libraries = cuda::overrides();
    libraries.driver->cuDriverGetVersion = [](int* version) {
      *version = 12'080;
      return CUDA_SUCCESS;
    };
    cuda::override_libraries(libraries);
    std::exit(cuda_device_count());
  };
  EXPECT_EXIT(start(), testing::ExitedWithCode(0), "driver supports CUDA 12.8");
}

TEST_F(LibrariesDeathTest, GpusThatAreAllTooOldAreNotCounted) {
  const auto start = [](int second) {
    sim::set_architecture(0, 61);
    sim::set_architecture(1, second);
    std::exit(cuda_device_count());
  };
  EXPECT_EXIT(start(70), testing::ExitedWithCode(0), "it is sm_70, and Weft needs sm_75");
  EXPECT_EXIT(start(75), testing::ExitedWithCode(2), "");
}

}  // namespace
}  // namespace weft::test
