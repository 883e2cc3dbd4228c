// The known faults of NVIDIA's libraries, and the engines that Weft must pass over.
#include "kernels/cuda/errata.h"

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/cudnn_engine.h"
#include "kernels/cuda/planner.h"
#include "kernels/product_kinds.h"
#include "runtime/memory/memory.h"
#include "tests/jit/cuda/training.h"

namespace weft::test {
namespace {

using kernels::ConvolutionKind;
using Note = sim::FirstEngineNote::Note;
using testing::ExitedWithCode;

using ErrataDeathTest = InAFreshProcess;

// Makes both devices `architecture`. Weft goes on taking cuda:0 for an sm_90, and so shows what
// happens without its precautions.
void swap_both_gpus(int architecture) {
  cuda::Context::of(gpu());
  for (const int device : {0, 1}) sim::set_architecture(device, architecture);
}

kernels::ConvolutionProblem three_by_three(ConvolutionKind kind, std::int64_t side) {
  const Shape image = {2, 32, side, side};
  return {kind, DType::Float32, image, {32, 32, 3, 3}, image, {1, 1}, {1, 1}, {1, 1}, 1, true};
}

TEST(Errata, AMatmulWithASideOf2GiBIsNotGivenToTheLibrary) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 29;
  const auto plan = [](const kernels::MatmulProblem& problem) {
    return cuda::make_planner(cuda::Context::of(gpu()))->plan(problem_of(problem), /*tune=*/false);
  };
  EXPECT_EQ(plan({.m = 2, .a_strides = {.leading = kLimit}}), nullptr);
  EXPECT_EQ(plan({.k = kLimit}), nullptr);
  EXPECT_EQ(plan({.n = kLimit}), nullptr);
  if (sim::simulated()) {
    EXPECT_NE(plan({.k = kLimit - 1}), nullptr);
  }
}

TEST_F(ErrataDeathTest, EachHoldsForItsVersionsAndArchitectures) {
  const auto list = [] {
    sim::set_architecture(0, 103);
    sim::set_architecture(1, 120);
    for (const std::size_t version : {130'202, 130'300, 130'501, 130'600, 130'601}) {
      sim::set_cublaslt_version(version);
      for (const int device : {0, 1}) {
        const cuda::Context& context = cuda::Context::of(Device::cuda(device));
        using enum cuda::Erratum;
        const bool illegal = has_erratum(context, MatmulAccessesIllegally);
        std::fputs(has_erratum(context, TensorMemoryIsShared) ? "T" : illegal ? "I" : "-", stderr);
      }
      std::fputs(" ", stderr);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(list(), ExitedWithCode(0), "T- -- -I -I -- ");
}

TEST_F(ErrataDeathTest, CallsTakeTurnsOnAGpuWithTensorMemory) {
  const auto overlaps = [](Device device) {
    const Tensor x = ones({2, 2}).to(device);
    const Tensor y = ones({2, 2}).to(device);
    const auto f = matmuls_side_by_side();
    for (int call = 0; call < 2; ++call) f(x, y);
    return !sim::take_violations().empty();
  };
  const auto compare = [&] {
    swap_both_gpus(100);
    std::_Exit(overlaps(gpu()) && !overlaps(Device::cuda(1)) ? 0 : 1);
  };
  EXPECT_EXIT(compare(), ExitedWithCode(0), "two library calls may run at once");
}

// Tuning and a program's first run are on streams of their own.
TEST_F(ErrataDeathTest, ThreadsTakeTurnsOnAGpuWithTensorMemory) {
  const auto run = [] {
    sim::set_architecture(0, 100);
    set_tuning_enabled(true);
    const Tensor small = ones({2, 2}).to(gpu());
    std::atomic<bool> done = false;
    std::thread other([&] {
      while (!done) matmul(small, small);
    });
    for (std::int64_t side = 3; side < 12; ++side) {
      const Tensor x = ones({side, side}).to(gpu());
      matmuls_side_by_side()(x, x.cpu().to(gpu()));
    }
    done = true;
    other.join();
    std::_Exit(static_cast<int>(!sim::take_violations().empty()));
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "");
}

TEST_F(ErrataDeathTest, AFaultyCublasltIsCalledNeitherDirectlyNorThroughCudnn) {
  const auto run = [] {
    sim::set_architecture(0, 120);
    sim::set_cublaslt_version(130'501);
    set_tuning_enabled(true);
    const sim::FirstEngineNote note(Note::CallsCublaslt);
    const auto body = [](const Tensor& x, const Tensor& w) {
      const Tensor y = conv2d(x, w).reshape({8, 4});
      return matmul(y, y.t()).sum();
    };
    const Tensor x = ones({1, 8, 2, 2}).to(gpu());
    const Tensor w = ones({8, 8, 1, 1}).to(gpu());
    const bool right = jit(body)(x, w).item<float>() == 64 * 4 * 64;
    const sim::Counters counted = sim::counters();
    std::_Exit(right && counted.convolutions > 0 && counted.matmuls == 0 ? 0 : 1);
  };
  EXPECT_EXIT(run(), ExitedWithCode(0), "cuBLASLt 13.5.1 .* accesses memory illegally on sm_120");
}

TEST_F(ErrataDeathTest, ACandidateThatFaultsWhileItIsTunedIsNamed) {
  const auto tune = [](const auto& problem) {
    swap_both_gpus(120);
    sim::set_cublaslt_version(130'501);
    const sim::FirstEngineNote note(Note::CallsCublaslt);
    try {
      set_tuning_enabled(true);
      cuda::make_planner(cuda::Context::of(gpu()))->plan(problem_of(problem), /*tune=*/true);
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(tune(kernels::MatmulProblem{.m = 4, .n = 4, .k = 4}), ExitedWithCode(0),
              "cuBLASLt suggestion 0 failed while it was tuned.*CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_EXIT(tune(three_by_three(ConvolutionKind::Forward, 4)), ExitedWithCode(0),
              "cuDNN engine [0-9]+ failed while it was tuned");
}

TEST(Engines, OnlyALoneConvolutionIsTakenForDeterministic) {
  const cuda::Context& context = cuda::Context::of(gpu());
  constexpr auto kConvolution = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  constexpr auto kStatistics = CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR;
  const cuda::Engine marked{.notes = {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}};
  EXPECT_TRUE(cuda::is_deterministic({}, context, std::array{kConvolution}));
  EXPECT_FALSE(cuda::is_deterministic(marked, context, std::array{kConvolution}));
  EXPECT_FALSE(cuda::is_deterministic({}, context, std::array{kConvolution, kStatistics}));
}

// Runs each plan that tuning might choose for a problem, on seeded operands.
class EveryEngine : public testing::TestWithParam<ConvolutionKind> {
 protected:
  static constexpr std::size_t kWorkspaceBytes = std::size_t{128} << 20;

  std::vector<kernels::Candidate> candidates() const {
    return cuda::convolution_candidates(context_, problem_, kWorkspaceBytes, /*many=*/true);
  }

  std::vector<float> result_of(const kernels::Candidate& candidate,
                               const std::vector<float>& a) const {
    const bool of_weights = GetParam() == ConvolutionKind::WeightGradient;
    std::vector<float> result((of_weights ? problem_.w : problem_.x).numel());
    const Buffer first(gpu(), a.size() * sizeof(float));
    const Buffer second(gpu(), b_.size() * sizeof(float));
    const Buffer out(gpu(), result.size() * sizeof(float));
    const Buffer workspace(gpu(), candidate.plan()->workspace_bytes());
    DeviceMemory& memory = memory_of(gpu());
    memory.copy_from_host(first.data(), a.data(), first.bytes());
    memory.copy_from_host(second.data(), b_.data(), second.bytes());
    candidate.plan()->run({std::array<const void*, 2>{first.data(), second.data()},
                           std::array{out.data()}, workspace.data(), context_.work_stream()});
    memory.copy_to_host(result.data(), out.data(), out.bytes());
    return result;
  }

  // One huge element of the first operand must leave the results that do not use it as they were.
  void expect_no_error_to_spread() const {
    constexpr std::int64_t kChannels = 32;
    const std::int64_t side = problem_.x[2];
    const std::int64_t at = side / 2;
    std::vector<float> spiked = a_;
    spiked[(at * side + at) * kChannels] = 1e20F;
    const auto uses_it = [&](std::int64_t index) {
      if (GetParam() == ConvolutionKind::WeightGradient) return index < 9 * kChannels;
      const std::int64_t pixel = index / kChannels;
      return std::abs(pixel / side - at) <= 1 && std::abs(pixel % side - at) <= 1;
    };
    const std::vector<kernels::Candidate> found = candidates();
    ASSERT_FALSE(found.empty());
    for (const kernels::Candidate& candidate : found) {
      const std::vector<float> plain = result_of(candidate, a_);
      const std::vector<float> changed = result_of(candidate, spiked);
      std::int64_t spoiled = 0;
      for (std::int64_t i = 0; i < std::ssize(plain); ++i) {
        if (!uses_it(i) && !(std::abs(changed[i] - plain[i]) < 1e-2)) ++spoiled;
      }
      EXPECT_EQ(spoiled, 0) << candidate.name;
    }
  }

  static std::vector<float> seeded(const Shape& shape, int seed) {
    manual_seed(seed);
    return randn(shape).to_vector<float>();
  }

  cuda::Context& context_ = cuda::Context::of(gpu());
  kernels::ConvolutionProblem problem_ = three_by_three(GetParam(), sim::simulated() ? 6 : 28);
  std::vector<float> a_ = seeded(problem_.x, 0);
  std::vector<float> b_ =
      seeded(GetParam() == ConvolutionKind::WeightGradient ? problem_.x : problem_.w, 1);
};

TEST_P(EveryEngine, KeepsAnOutlierToItsOwnWindows) {
  expect_no_error_to_spread();
  problem_.allow_tf32 = false;
  expect_no_error_to_spread();
}

TEST_P(EveryEngine, ThatIsInexactIsPassedOver) {
  WEFT_SIMULATED_ONLY();
  ASSERT_TRUE(candidates().at(0).name.starts_with("0 "));
  for (const Note note : {Note::Winograd, Note::Fft, Note::ReducedPrecisionReduction}) {
    const sim::FirstEngineNote planted(note);
    EXPECT_FALSE(candidates().at(0).name.starts_with("0 "));
    expect_no_error_to_spread();
  }
}

TEST_P(EveryEngine, ThatIsCalledDeterministicRepeatsItsBits) {
  WEFT_GPU_ONLY();
  for (const kernels::Candidate& candidate : candidates()) {
    if (!candidate.deterministic) continue;
    const std::vector<float> first = result_of(candidate, a_);
    for (int run = 0; run < 10; ++run) {
      ASSERT_TRUE(result_of(candidate, a_) == first) << candidate.name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, EveryEngine,
                         testing::Values(ConvolutionKind::Forward, ConvolutionKind::DataGradient,
                                         ConvolutionKind::WeightGradient));

}  // namespace
}  // namespace weft::test
