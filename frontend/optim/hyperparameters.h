// What the optimizers share in handling their groups' options.
#pragma once

#include <weft/optim.h>

#include <initializer_list>
#include <string>
#include <vector>

namespace weft::optim {

std::vector<ParamGroup> one_group(std::vector<Tensor> parameters);

void check_not_negative(const std::string& owner, const Hyperparameters& options,
                        std::initializer_list<const char*> names);

// The option `name` of each parameter's group: a float64 vector, on the first parameter's device.
// It is made of run-time numbers, so that one kernel can serve all groups.
Tensor per_parameter(const Optimizer& optimizer, const std::string& name);

}  // namespace weft::optim
