// Tuning checks what the CPU's algorithms compute.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "jit/cpu/products/choice.h"
#include "jit/cpu/products/timing.h"
#include "kernels/trial.h"
#include "tests/jit/cpu/products/products.h"
#include "tests/kernels/random_products.h"

namespace weft::testing {
namespace {

// It leaves a zero in the last element of its result, as a kernel with a wrong tail might.
class LosesItsTail final : public kernels::Call {
 public:
  LosesItsTail(kernels::CallRef call, kernels::Strided result)
      : call_(std::move(call)), result_(std::move(result)) {}

  std::string name() const override { return call_->name(); }
  std::size_t workspace_bytes() const override { return call_->workspace_bytes(); }
  void run(const kernels::Arguments& arguments) const override {
    call_->run(arguments);
    const std::size_t size = element_size(result_.dtype);
    std::memset(static_cast<char*>(arguments.results[0]) + bytes_of(result_) - size, 0, size);
  }

 private:
  kernels::CallRef call_;
  kernels::Strided result_;
};

class CpuTuning : public SettingsTest {
 protected:
  CpuTuning() {
    set_tuning_enabled(true);
    cpu::claim_products(planner_, cache());
  }
  ~CpuTuning() override { cpu::release_timing_memory(); }

  static cpu::KernelCache& cache() {
    static cpu::KernelCache instance(cpu::find_processor("native"));
    return instance;
  }

  // Spoils the op's candidates whose names are not `spared`.
  void plant_fault(const std::string& op, const std::string& spared) {
    kernels::CallKind kind = *planner_.kind(op);
    kind.candidates = [all = kind.candidates, spared](const kernels::Problem& problem, bool tune) {
      std::vector<kernels::Candidate> candidates = all(problem, tune);
      for (kernels::Candidate& candidate : candidates) {
        if (candidate.name == spared) continue;
        candidate.cost = 0;
        candidate.plan = [plan = candidate.plan, result = problem.results[0]] {
          return std::make_shared<LosesItsTail>(plan(), result);
        };
      }
      return candidates;
    };
    planner_.claim(kind);
  }

  // So that no right one is ever dropped.
  void expect_every_candidate_to_pass(const kernels::Problem& problem) {
    const kernels::CallKind& kind = *planner_.kind(problem.op);
    const auto expected = kind.expectations(problem, kernels::trial_operands(problem));
    for (const kernels::Candidate& candidate : kind.candidates(problem, true)) {
      const kernels::CallRef call = candidate.plan();
      if (call == nullptr) continue;
      EXPECT_EQ(kernels::check(problem, *call, expected, *cpu::tuning_device(cache())).fault, "")
          << call->name() << " for " << kind.describe(problem);
    }
  }

  kernels::Planner planner_{cpu::tuning_device(cache())};
};

TEST_F(CpuTuning, PassesEveryAlgorithmOnRandomProblems) {
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    test::Dice dice(seed);
    expect_every_candidate_to_pass(kernels::problem_of(test::random_convolution(dice)));
    const DType dtype = dice.one_of({DType::Float32, DType::BFloat16, DType::Float64});
    expect_every_candidate_to_pass(test::random_strided_matmul(dice, dtype));
  }
}

TEST_F(CpuTuning, PassesWinogradAndLongSums) {
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
    for (const ConvolutionKind kind : kKinds) {
      ConvolutionProblem problem = problem_of({{2, 32, 14, 14}, {32, 32, 3, 3}, 1, 2}, kind, dtype);
      problem.constant_weights = kind != ConvolutionKind::WeightGradient;
      expect_every_candidate_to_pass(kernels::problem_of(problem));
    }
    expect_every_candidate_to_pass(
        kernels::problem_of(MatmulProblem{.dtype = dtype, .m = 3, .n = 5, .k = 400'000}));
  }
}

TEST_F(CpuTuning, DropsAlgorithmsThatAreWrong) {
  std::vector problems = {kernels::problem_of(MatmulProblem{.m = 40, .n = 50, .k = 60})};
  for (const ConvolutionKind kind : kKinds) {
    problems.push_back(kernels::problem_of(problem_of({{4, 16, 12, 12}, {16, 16, 3, 3}}, kind)));
  }
  for (const kernels::Problem& problem : problems) {
    plant_fault(problem.op, /*spared=*/"GEMM");
    ::testing::internal::CaptureStderr();
    EXPECT_THAT(planner_.plan(problem, true)->name(), ::testing::StartsWith("generated GEMM"));
    plant_fault(problem.op, /*spared=*/"");
    EXPECT_EQ(planner_.plan(problem, true), nullptr);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(),
                ::testing::ContainsRegex("oneDNN .* gives a wrong result"));
  }
}

}  // namespace
}  // namespace weft::testing
