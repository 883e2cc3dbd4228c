#include "frontend/optim/hyperparameters.h"

#include <weft/ops.h>

#include <cstdint>
#include <utility>

#include "frontend/tensor/checks.h"

namespace weft::optim {

std::vector<ParamGroup> one_group(std::vector<Tensor> parameters) {
  return {ParamGroup{.params = std::move(parameters)}};
}

void check_not_negative(const std::string& owner, const Hyperparameters& options,
                        std::initializer_list<const char*> names) {
  for (const char* name : names) detail::check_at_least(owner, name, options.at(name), 0);
}

Tensor per_parameter(const Optimizer& optimizer, const std::string& name) {
  const auto count = std::ssize(optimizer.parameters());
  const Device device = optimizer.parameters().front().device();
  const Tensor index = arange(count, {.device = device});
  Tensor values;
  std::int64_t first = 0;
  for (const ParamGroup& group : optimizer.param_groups()) {
    const double value = group.options.at(name);
    values = values.defined() ? where(index >= first, value, values)
                              : full({count}, value, {.dtype = DType::Float64, .device = device});
    first += std::ssize(group.params);
  }
  return values;
}

}  // namespace weft::optim
