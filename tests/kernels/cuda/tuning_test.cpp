// Tuning checks what the libraries compute.
#include <gmock/gmock.h>

#include <string>

#include "kernels/cuda/planner.h"
#include "tests/jit/cuda/training.h"
#include "tests/kernels/random_products.h"

namespace weft::test {
namespace {

class Tuning : public testing::Test {
 protected:
  // The name of the call, or "none".
  std::string tuned(const kernels::Problem& problem) {
    testing::internal::CaptureStderr();
    const kernels::CallRef call =
        cuda::make_planner(cuda::Context::of(gpu()))->plan(problem, /*tune=*/true);
    warnings_ = testing::internal::GetCapturedStderr();
    return call ? call->name() : "none";
  }

  static kernels::Problem convolution(kernels::ConvolutionKind kind, std::int64_t window) {
    const Shape image = {2, 8, 5, 5};
    const Dims padding = {window / 2, window / 2};
    return problem_of(kernels::ConvolutionProblem{
        kind, DType::Float32, image, {8, 8, window, window}, image, {1, 1}, padding, {1, 1}});
  }

  const ScopedTuning tuning_{true};
  const ScopedSetting<cache_enabled, set_cache_enabled> in_memory_only_{false};
  std::string warnings_;
};

TEST_F(Tuning, FindsMatmulsOfRandomViewsRight) {
  int taken = 0;
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const DType dtype =
        dice.one_of({DType::Float16, DType::BFloat16, DType::Float32, DType::Float64});
    kernels::Problem problem = random_strided_matmul(dice, dtype);
    problem.allow_tf32 = dice.chance(0.5);
    taken += tuned(problem) == "none" ? 0 : 1;
    EXPECT_EQ(warnings_, "");
  }
  EXPECT_GT(taken, 30);
  EXPECT_NE(tuned(problem_of(kernels::MatmulProblem{.m = 8, .n = 8, .k = 8, .adds_bias = true})),
            "none");
}

TEST_F(Tuning, FindsRandomConvolutionsRight) {
  for (std::uint32_t seed = 0; seed < 6; ++seed) {
    Dice dice(seed);
    EXPECT_NE(tuned(problem_of(random_convolution(dice))), "none");
    EXPECT_EQ(warnings_, "");
  }
}

TEST_F(Tuning, DropsTheCandidatesOfALibraryThatIsWrong) {
  WEFT_SIMULATED_ONLY();
  const sim::WrongResults fault(sim::WrongResults::Library::Cudnn);
  for (const kernels::ConvolutionKind kind : kernels::kConvolutionKinds) {
    EXPECT_THAT(tuned(convolution(kind, 1)), testing::StartsWith("cuBLASLt"));
    EXPECT_THAT(warnings_, testing::ContainsRegex("cuDNN engine [0-9]+ gives a wrong result"));
    EXPECT_EQ(tuned(convolution(kind, 3)), "none");
  }
}

TEST_F(Tuning, LeavesAnOpToItsDefinitionWhenEveryCandidateIsWrong) {
  WEFT_SIMULATED_ONLY();
  const auto body = [](const Tensor& x, const Tensor& w) {
    const Tensor y = conv2d(x, w).reshape({21, 5});
    return matmul(y, y.t());
  };
  manual_seed(0);
  const Tensor x = randint(-2, 3, {1, 3, 5, 7}).to(DType::Float32);
  const Tensor w = randint(-2, 3, {7, 3, 3, 3}).to(DType::Float32);
  const sim::WrongResults convolutions(sim::WrongResults::Library::Cudnn);
  const sim::WrongResults matmuls(sim::WrongResults::Library::Cublaslt);
  EXPECT_EQ(jit(body)(x.to(gpu()), w.to(gpu())).to_vector<float>(), body(x, w).to_vector<float>());
}

}  // namespace
}  // namespace weft::test
