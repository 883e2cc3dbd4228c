#include "jit/cpu/attention/calls.h"

#include <utility>
#include <vector>

namespace weft::cpu {

void claim_attention(kernels::Planner& planner, KernelCache& cache) {
  using enum kernels::AttentionDirection;
  for (const auto& [direction, plan] : {std::pair(Forward, &plan_attention_forward),
                                        std::pair(Backward, &plan_attention_backward)}) {
    kernels::CallKind kind = kernels::attention_kind(
        direction, [plan, &cache](const kernels::AttentionProblem& problem, bool /*tune*/) {
          return std::vector<kernels::Candidate>{
              {.name = "tiles",
               .plan = [plan, problem, &cache] { return plan(problem, cache); },
               .trusted = true}};
        });
    kind.operands.moving_start = true;
    planner.claim(std::move(kind));
  }
}

}  // namespace weft::cpu
