// Working on the gradients of many parameters as a whole.
#pragma once

#include <weft/tensor.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace weft::optim {

// Those that exist and have elements. `name` is for errors.
std::vector<Tensor> gradients_of(std::string_view name, const std::vector<Tensor>& parameters);

// Measures each of `tensors`, of which there is at least one, and merges the scalars on the first
// one's device. They are merged as a tree, which lets the compiler measure them all at once.
Tensor measure_all(std::span<const Tensor> tensors,
                   const std::function<Tensor(const Tensor&)>& measure,
                   const std::function<Tensor(const Tensor&, const Tensor&)>& merge);

}  // namespace weft::optim
