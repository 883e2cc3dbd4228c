// The checks of anomaly mode. Each reads values, so each waits for the device.
#pragma once

#include <span>

#include "autograd/tape.h"
#include "frontend/tensor/dispatch.h"

namespace weft::detail {

// Throws if a result has a NaN and no operand has.
void check_for_new_nan(const ir::Op& op, std::span<const dispatch::Operand> operands,
                       std::span<const Tensor> results);

// Throws if one of the gradients that `node` gave has a NaN.
void check_gradients_for_nan(const autograd::Node& node,
                             std::span<const autograd::Variable> gradients);

}  // namespace weft::detail
