#include "frontend/optim/gradients.h"

#include <cstddef>

#include "runtime/base/check.h"

namespace weft::optim {

std::vector<Tensor> gradients_of(std::string_view name, const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined()) fail("{}: parameter {} is undefined", name, i);
    const Tensor gradient = parameters[i].grad();
    if (gradient.defined() && gradient.numel() > 0) gradients.push_back(gradient);
  }
  return gradients;
}

Tensor measure_all(std::span<const Tensor> tensors,
                   const std::function<Tensor(const Tensor&)>& measure,
                   const std::function<Tensor(const Tensor&, const Tensor&)>& merge) {
  if (tensors.size() == 1) return measure(tensors[0]);
  const Tensor left = measure_all(tensors.first(tensors.size() / 2), measure, merge);
  const Tensor right = measure_all(tensors.subspan(tensors.size() / 2), measure, merge);
  return merge(left, right.to(left.device()));
}

}  // namespace weft::optim
