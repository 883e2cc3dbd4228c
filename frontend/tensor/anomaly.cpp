#include "frontend/tensor/anomaly.h"

#include <weft/autograd.h>
#include <weft/ops.h>

#include <algorithm>
#include <cmath>

#include "frontend/tensor/tensor_impl.h"
#include "tracer/ir/expand.h"

namespace weft {
namespace detail {
namespace {

bool has_nan(const Tensor& tensor) {
  // A captured graph has no values until it is applied, which is an op that is checked.
  if (!tensor.defined() || !tensor.is_floating_point() || current_trace().capturing()) return false;
  const Tensor value = make_tensor({computed_value(impl_of(tensor, "anomaly"), {"anomaly mode"})});
  const autograd::DetectAnomalyGuard off(false);
  bool found = false;
  current_trace().aside([&] { found = any(isnan(value)).item<bool>(); });
  return found;
}

}  // namespace

void check_for_new_nan(const ir::Op& op, std::span<const dispatch::Operand> operands,
                       std::span<const Tensor> results) {
  const auto brings_nan = [](const dispatch::Operand& operand) {
    return operand.tensor ? has_nan(*operand.tensor) : std::isnan(as_real(operand.number));
  };
  if (std::ranges::none_of(results, has_nan) || std::ranges::any_of(operands, brings_nan)) return;
  fail("anomaly: {} gave a NaN, although its inputs have none\n  called at {}", ir::base_name(op),
       CallStack::current().user_line());
}

void check_gradients_for_nan(const autograd::Node& node,
                             std::span<const autograd::Variable> gradients) {
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!has_nan(make_tensor({gradients[i].value}))) continue;
    fail("anomaly: the backward pass of {} gave a NaN for its input {}\n  {} was called at {}",
         node.op_type_name(), i, node.op_type_name(), node.made_at.user_line());
  }
}

}  // namespace detail

namespace autograd {

DetectAnomalyGuard::DetectAnomalyGuard(bool enabled) : previous_(detecting_anomalies()) {
  detect_anomalies(enabled);
}

DetectAnomalyGuard::~DetectAnomalyGuard() { detect_anomalies(previous_); }

}  // namespace autograd
}  // namespace weft
