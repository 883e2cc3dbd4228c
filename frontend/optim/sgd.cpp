#include <weft/ops.h>
#include <weft/optim.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "frontend/ops/sgd_update.h"
#include "frontend/optim/hyperparameters.h"
#include "runtime/base/check.h"

namespace weft::optim {
namespace {

constexpr const char* kBuffer = "momentum_buffer";

Hyperparameters by_name(const SGDOptions& options) {
  return {{"lr", options.lr},
          {"momentum", options.momentum},
          {"dampening", options.dampening},
          {"weight_decay", options.weight_decay},
          {"nesterov", options.nesterov},
          {"maximize", options.maximize}};
}

}  // namespace

SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options)
    : SGD(one_group(std::move(parameters)), options) {}

SGD::SGD(std::vector<ParamGroup> groups, const SGDOptions& options)
    : Optimizer("SGD", by_name(options), {kBuffer}) {
  add_param_groups(std::move(groups));
}

SGDOptions SGD::options(std::size_t group) const {
  const Hyperparameters& named = options_of(group);
  return {.lr = named.at("lr"),
          .momentum = named.at("momentum"),
          .dampening = named.at("dampening"),
          .weight_decay = named.at("weight_decay"),
          .nesterov = named.at("nesterov") != 0,
          .maximize = named.at("maximize") != 0};
}

void SGD::set_options(const SGDOptions& options, std::optional<std::size_t> group) {
  set_hyperparameters(by_name(options), group);
}

void SGD::check(const Hyperparameters& options) const {
  check_not_negative(name(), options, {"momentum", "weight_decay"});
  if (options.at("nesterov") != 0 &&
      (options.at("momentum") == 0 || options.at("dampening") != 0)) {
    fail("SGD: nesterov needs momentum and no dampening");
  }
}

bool SGD::uses(const std::string& /*name*/, const Hyperparameters& options) const {
  return options.at("momentum") != 0;
}

void SGD::update() {
  const Tensor steps = count_step();
  // The first gradient enters the buffer without dampening.
  const Tensor dampenings = where(steps == 1, 0.0, per_parameter(*this, "dampening"));
  std::int64_t next = 0;
  for (std::size_t group = 0; group < param_groups().size(); ++group) {
    const SGDOptions set = options(group);
    for (const Tensor& parameter : param_groups()[group].params) {
      const std::int64_t index = next++;
      if (!parameter.grad().defined()) continue;
      ops::SgdStep step{.lr = set.lr,
                        .momentum = set.momentum,
                        .weight_decay = set.weight_decay,
                        .nesterov = set.nesterov,
                        .maximize = set.maximize};
      if (set.dampening != 0) step.dampening = dampenings.to(parameter.device())[index];
      ops::sgd_update(parameter, parameter.grad(),
                      set.momentum != 0 ? state(index).at(kBuffer) : Tensor(), step);
    }
  }
}

}  // namespace weft::optim
