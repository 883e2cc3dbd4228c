#include <weft/optim.h>

#include <utility>

#include "runtime/check.h"

namespace weft::optim {

Optimizer::Optimizer(const char* name, std::vector<Tensor> parameters)
    : parameters_(std::move(parameters)) {
  if (parameters_.empty()) fail("{}: the list of parameters is empty", name);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    if (!parameter.defined()) fail("{}: parameter {} is undefined", name, i);
    if (!parameter.is_floating_point()) {
      fail("{}: parameter {} is {}, not floating-point", name, i, parameter.dtype());
    }
    if (!parameter.is_leaf()) fail("{}: parameter {} is the result of an op, not a leaf", name, i);
    for (std::size_t j = 0; j < i; ++j) {
      if (parameter.is_same(parameters_[j])) {
        fail("{}: parameters {} and {} are the same tensor", name, j, i);
      }
    }
  }
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

}  // namespace weft::optim
