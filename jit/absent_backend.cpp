#include "jit/absent_backend.h"

#include <utility>

#include "kernels/gpu_kinds.h"
#include "kernels/host_function.h"
#include "kernels/quantized.h"
#include "runtime/base/check.h"

namespace weft::compiler {
namespace {

class UnplannedCall final : public kernels::Call {
 public:
  explicit UnplannedCall(std::string library) : library_(std::move(library)) {}

  std::string name() const override { return library_; }
  std::size_t workspace_bytes() const override { return 0; }
  void run(const kernels::Arguments& /*arguments*/) const override {
    fail_internal("a call that was planned without its device cannot run");
  }

 private:
  std::string library_;
};

std::vector<kernels::Candidate> unplanned_if(bool offered, const char* library) {
  if (!offered) return {};
  return {{library, [library] { return std::make_shared<UnplannedCall>(library); }}};
}

class AbsentBackend final : public Backend {
 public:
  AbsentBackend(const Target& target, const std::function<bool(DType)>& takes) : target_(target) {
    planner_.claim(kernels::gpu_matmul_kind([takes](const kernels::MatmulProblem& problem, bool) {
      return unplanned_if(takes(problem.dtype) && !problem.narrow_b, "cuBLASLt");
    }));
    for (const auto direction : kernels::kConvolutionKinds) {
      planner_.claim(kernels::gpu_convolution_kind(
          direction, [takes](const kernels::ConvolutionProblem& problem, bool) {
            return unplanned_if(takes(problem.dtype), "cuDNN");
          }));
    }
    for (const auto direction :
         {kernels::AttentionDirection::Forward, kernels::AttentionDirection::Backward}) {
      planner_.claim(kernels::gpu_attention_kind(
          direction, [takes](const kernels::AttentionProblem& problem, bool) {
            return unplanned_if(takes(problem.dtype()), "fused attention");
          }));
    }
    planner_.claim(kernels::quantized_kind([takes](const kernels::QuantizedProblem& problem, bool) {
      return unplanned_if(takes(problem.dtype), "quantised product");
    }));
    planner_.claim({.op = kernels::kCustomOp,
                    .candidates = [](const kernels::Problem&,
                                     bool) { return unplanned_if(true, "a user's kernel"); },
                    .describe = kernels::name_of_custom});
    for (const char* op : kernels::kGpuLineOps) {
      if (!target.gpu) break;
      planner_.claim(kernels::gpu_lines_kind(
          op, [](const kernels::Problem&, bool) { return unplanned_if(true, "Weft's kernels"); }));
    }
  }

  Target target() const override { return target_; }
  kernels::Planner& planner() override { return planner_; }
  std::unique_ptr<Runner> load(Plan /*plan*/) override {
    fail_internal("a program that was planned without its device cannot be loaded");
  }
  std::int64_t kernels_compiled() const override { return 0; }

 private:
  Target target_;
  kernels::Planner planner_;
};

}  // namespace

std::unique_ptr<Backend> absent_backend(const Target& target,
                                        const std::function<bool(DType)>& takes) {
  return std::make_unique<AbsentBackend>(target, takes);
}

}  // namespace weft::compiler
