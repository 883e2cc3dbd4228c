#include "frontend/ops/sgd_update.h"

#include <vector>

#include "frontend/ops/record.h"

namespace weft::ops {

void sgd_update(const Tensor& param, const Tensor& grad, const Tensor& momentum_buffer,
                const SgdStep& step) {
  const NoGradGuard no_grad;
  const Tensor* on_device = std::get_if<Tensor>(&step.dampening);
  const dispatch::Operand dampening =
      on_device ? dispatch::Operand(*on_device) : Scalar(std::get<double>(step.dampening));
  dispatch::as_one_program([&] {
    const dispatch::Operand operands[] = {param,           grad,
                                          Scalar(step.lr), Scalar(step.weight_decay),
                                          momentum_buffer, Scalar(step.momentum),
                                          dampening};
    std::vector<Tensor> results = dispatch::apply_all(
        ir::table_op<"sgd_update">(), std::span(operands, momentum_buffer.defined() ? 7 : 4),
        {step.nesterov, step.maximize});
    dispatch::assign("sgd_update", param, std::move(results[0]));
    if (momentum_buffer.defined()) {
      dispatch::assign("sgd_update", momentum_buffer, std::move(results[1]));
    }
  });
}

}  // namespace weft::ops
