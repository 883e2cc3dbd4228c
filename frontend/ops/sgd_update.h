#pragma once

#include <weft/tensor.h>

#include <variant>

namespace weft::ops {

struct SgdStep {
  double lr = 0;
  double momentum = 0;
  // Or a float64 tensor of no dimensions.
  std::variant<double, Tensor> dampening = 0.0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

// One step of PyTorch's SGD as one recorded node, in place on `param` and on `momentum_buffer`,
// which is undefined for none. Only the two flags shape the program. PyTorch's first step sets the
// buffer to the gradient: that is a buffer of zeros, and no dampening on that step.
void sgd_update(const Tensor& param, const Tensor& grad, const Tensor& momentum_buffer,
                const SgdStep& step);

}  // namespace weft::ops
