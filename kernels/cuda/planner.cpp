#include "kernels/cuda/planner.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "kernels/cuda/attention/kind.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/factorizations.h"
#include "kernels/cuda/lines.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/quantized.h"
#include "kernels/cuda/tuning.h"
#include "kernels/cuda/user_kernels.h"
#include "kernels/gpu_kinds.h"
#include "kernels/linalg.h"
#include "runtime/memory/memory.h"

namespace weft::cuda {
namespace {

using kernels::CallKind;
using kernels::Candidate;
using kernels::ConvolutionProblem;
using kernels::MatmulProblem;

// A convolution's workspace may be 128 MiB, or twice its tensors, which leaves room for padded or
// transposed copies of them.
std::size_t max_workspace_bytes(const ConvolutionProblem& problem) {
  const auto elements =
      static_cast<std::size_t>(problem.x.numel() + problem.w.numel() + problem.y.numel());
  return std::max(std::size_t{128} << 20, 2 * elements * element_size(problem.dtype));
}

std::vector<Candidate> as_matmul_candidates(Context& context, const ConvolutionProblem& problem,
                                            bool tune) {
  const std::optional<MatmulProblem> matmul = as_matmul(problem);
  return matmul ? matmul_candidates(context, *matmul, tune) : std::vector<Candidate>();
}

std::vector<Candidate> all_candidates(Context& context, const ConvolutionProblem& problem,
                                      bool tune) {
  std::vector<Candidate> found;
  // A cuDNN plan for each size takes more time and memory than cuBLASLt's heuristics do.
  if (problem.sizes_vary) found = as_matmul_candidates(context, problem, tune);
  if (found.empty()) {
    found = convolution_candidates(context, problem, max_workspace_bytes(problem), tune);
  }
  if (tune) {
    std::ranges::move(as_matmul_candidates(context, problem, tune), std::back_inserter(found));
  }
  return found;
}

CallKind matmul_kind(Context& context) {
  return kernels::gpu_matmul_kind([&context](const MatmulProblem& problem, bool tune) {
    // A call whose sizes vary cuts its program's graph in two. A product with a vector only streams
    // its matrix through, which generated loops can do inside the graph.
    if (problem.sizes_vary && std::min(problem.m, problem.n) == 1) return std::vector<Candidate>();
    return matmul_candidates(context, problem, tune);
  });
}

CallKind convolution_kind(Context& context, kernels::ConvolutionKind direction) {
  CallKind kind = kernels::gpu_convolution_kind(
      direction, [&context](const ConvolutionProblem& problem, bool tune) {
        return all_candidates(context, problem, tune);
      });

  // A cuDNN plan takes milliseconds to build, so only the winner's is.
  kind.recall = [&context](const kernels::Problem& generic, const std::string& name) {
    const ConvolutionProblem problem = convolution_of(generic).value();
    std::vector<Candidate> found =
        named_convolution_candidate(context, problem, max_workspace_bytes(problem), name);
    return found.empty() ? as_matmul_candidates(context, problem, /*tune=*/true) : found;
  };
  // A plan of cuDNN 9.19 for sm_90 takes 37 to 42 KiB of the heap. ResNet-50 needs 23 of each kind
  // for each size of image.
  kind.plan_bytes = 42 << 10;
  kind.cache_bytes = 42 << 20;
  return kind;
}

CallKind lines_kind(Context& context, const char* op, decltype(&plan_ranking) plan) {
  return kernels::gpu_lines_kind(op, [&context, plan](const kernels::Problem& problem, bool) {
    return std::vector<Candidate>{
        {.name = "lines",
         .plan = [&context, plan, problem] { return plan(context, problem); },
         .trusted = true}};
  });
}

}  // namespace

std::unique_ptr<kernels::Planner> make_planner(Context& context) {
  auto planner = std::make_unique<kernels::Planner>(tuning_device(context));
  planner->claim(matmul_kind(context));
  for (const auto direction : kernels::kConvolutionKinds) {
    planner->claim(convolution_kind(context, direction));
  }
  planner->claim(attention_kind(context, kernels::AttentionDirection::Forward));
  planner->claim(attention_kind(context, kernels::AttentionDirection::Backward));
  planner->claim(quantized_kind(context));
  planner->claim(lines_kind(context, "ranked_indices", plan_ranking));
  planner->claim(lines_kind(context, "running_totals", plan_running_totals));
  for (const char* op : kernels::kLinalgOps) planner->claim(factorization_kind(context, op));
  planner->claim(user_kernel_kind(context));
  return planner;
}

}  // namespace weft::cuda
