#include "kernels/cuda/attention/kind.h"

#include <vector>

#include "kernels/attention_trials.h"
#include "kernels/cuda/attention/calls.h"

namespace weft::cuda {
namespace {

using kernels::AttentionProblem;

// 32 MiB in float32, which the L2 cache of an A100 or an H100 holds.
constexpr std::int64_t kMostScoresInBlock = 8 << 20;

// The kernel for few queries reads the keys once for each 4 rows, and blocks copy them first. The
// bounds are estimates of where the two cost the same.
bool has_few_queries(const AttentionProblem& problem) {
  return problem.queries() <= 4 || problem.queries() * problem.group() <= 16;
}

std::vector<kernels::Candidate> attention_candidates(Context& context,
                                                     const AttentionProblem& problem, bool tune) {
  const auto planned_by = [&](auto plan, auto... more) {
    return [&context, problem, plan, more...] { return plan(context, problem, more...); };
  };
  const bool forward = problem.direction == kernels::AttentionDirection::Forward;
  // The slower of these two serves only where the other does not.
  const bool direct = forward && fits_few_queries(problem);
  const bool prefers_direct = direct && has_few_queries(problem);
  std::vector<kernels::Candidate> candidates{
      {.name = "blocks",
       .plan = planned_by(plan_query_blocks, kMostScoresInBlock),
       .cost = prefers_direct ? 2.0 : 1.0}};
  if (direct) {
    candidates.push_back({.name = "few queries",
                          .plan = planned_by(plan_few_queries),
                          .cost = prefers_direct ? 1.0 : 2.0});
  }
  if (tune && suits_cudnn(context, problem)) {
    candidates.push_back({.name = "cuDNN",
                          .plan = planned_by(plan_cudnn_attention),
                          .deterministic = cudnn_is_deterministic(context, problem)});
  }
  return candidates;
}

}  // namespace

kernels::CallKind attention_kind(Context& context, kernels::AttentionDirection direction) {
  kernels::CallKind kind = kernels::gpu_attention_kind(
      direction, [&context](const AttentionProblem& problem, bool tune) {
        return attention_candidates(context, problem, tune);
      });
  check_attention_in_trials(kind);
  return kind;
}

}  // namespace weft::cuda
