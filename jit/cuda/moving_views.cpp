#include "jit/cuda/moving_views.h"

#include <algorithm>

#include "jit/cuda/launcher.h"

namespace weft::cuda {

MovingViews::MovingViews(const compiler::Plan& plan) : plan_(plan) {
  const auto may_move = [](const compiler::CallOperand& each) { return !each.shifts.empty(); };
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    const auto* call = std::get_if<compiler::CallLaunch>(&plan.steps[step].launch);
    if (call != nullptr && is_capturable(plan.steps[step], plan) &&
        std::ranges::any_of(call->operands, may_move)) {
      watched_.try_emplace(step);
    }
  }
}

bool MovingViews::observe(const compiler::Frame& frame) {
  const std::size_t before = moved_.size();
  for (auto& [step, distances] : watched_) {
    if (recorded_call(plan_.steps[step], frame.sizing) != nullptr) continue;
    const auto& operands = std::get<compiler::CallLaunch>(plan_.steps[step].launch).operands;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (i == distances.size()) distances.push_back(frame.distance(operands[i]));
      if (distances[i] != frame.distance(operands[i])) moved_.insert(step);
    }
  }
  return moved_.size() > before;
}

}  // namespace weft::cuda
