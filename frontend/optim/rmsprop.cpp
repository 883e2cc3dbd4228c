// RMSprop.
#include <weft/ops.h>
#include <weft/optim.h>
#include "frontend/optim/hyperparameters.h"
#include "frontend/tensor/checks.h"
#include "runtime/types/number.h"

namespace weft::optim {
namespace {

constexpr const char* kMeanSquare = "square_avg";
constexpr const char* kMean = "grad_avg";
constexpr const char* kMomentum = "momentum_buffer";

Hyperparameters by_name(const RMSpropOptions& options) {
  return {{"lr", options.lr},
          {"alpha", options.alpha},
          {"eps", options.eps},
          {"weight_decay", options.weight_decay},
          {"momentum", options.momentum},
          {"centered", options.centered},
          {"maximize", options.maximize}};
}

void update_parameter(const Tensor& parameter, const StateDict& state,
                      const RMSpropOptions& options) {
  const DType wide = compute_type(parameter.dtype());
  // Decays the state `name`, and adds `term` to it.
  const auto running = [&](const char* name, double decay, const Tensor& term) {
    Tensor next = state.at(name).to(wide) * decay + term;
    state.at(name).copy_(next);
    return next;
  };
  const Tensor weights = parameter.to(wide);
  Tensor gradient = parameter.grad().to(wide);
  if (options.maximize) gradient = -gradient;
  if (options.weight_decay != 0) gradient = gradient + weights * options.weight_decay;
  Tensor spread = running(kMeanSquare, options.alpha, square(gradient) * (1 - options.alpha));
  if (options.centered) {
    // Rounding can take the difference below zero.
    spread = clamp_min(
        spread - square(running(kMean, options.alpha, gradient * (1 - options.alpha))), 0);
  }
  Tensor step = gradient / (sqrt(spread) + options.eps);
  if (options.momentum != 0) step = running(kMomentum, options.momentum, step);
  parameter.copy_(weights - step * options.lr);
}

}  // namespace

RMSprop::RMSprop(std::vector<Tensor> parameters, const RMSpropOptions& options)
    : RMSprop(one_group(std::move(parameters)), options) {}

RMSprop::RMSprop(std::vector<ParamGroup> groups, const RMSpropOptions& options)
    : Optimizer("RMSprop", by_name(options), {kMeanSquare, kMean, kMomentum}) {
  add_param_groups(std::move(groups));
}

RMSpropOptions RMSprop::options(std::size_t group) const {
  const Hyperparameters& named = options_of(group);
  return {.lr = named.at("lr"),
          .alpha = named.at("alpha"),
          .eps = named.at("eps"),
          .weight_decay = named.at("weight_decay"),
          .momentum = named.at("momentum"),
          .centered = named.at("centered") != 0,
          .maximize = named.at("maximize") != 0};
}

void RMSprop::set_options(const RMSpropOptions& options, std::optional<std::size_t> group) {
  set_hyperparameters(by_name(options), group);
}

void RMSprop::check(const Hyperparameters& options) const {
  check_not_negative(name(), options, {"eps", "weight_decay", "momentum"});
  detail::check_fraction(name(), "alpha", options.at("alpha"));
}

bool RMSprop::uses(const std::string& name, const Hyperparameters& options) const {
  return name == kMeanSquare || options.at(name == kMean ? "centered" : "momentum") != 0;
}

void RMSprop::update() {
  count_step();
  std::size_t next = 0;
  for (std::size_t group = 0; group < param_groups().size(); ++group) {
    for (const Tensor& parameter : param_groups()[group].params) {
      const StateDict& own = state(next++);
      if (parameter.grad().defined()) update_parameter(parameter, own, options(group));
    }
  }
}

}  // namespace weft::optim
