#include <weft/ops.h>
#include <weft/optim.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "frontend/optim/hyperparameters.h"
#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"
#include "tracer/ops/common/op_table.h"

namespace weft::optim {
namespace {

constexpr const char* kFirstMoment = "exp_avg";
constexpr const char* kSecondMoment = "exp_avg_sq";
constexpr const char* kLargestSecondMoment = "max_exp_avg_sq";

Hyperparameters by_name(const AdamOptions& options) {
  return {{"lr", options.lr},
          {"beta1", options.betas.first},
          {"beta2", options.betas.second},
          {"eps", options.eps},
          {"weight_decay", options.weight_decay},
          {"amsgrad", options.amsgrad},
          {"maximize", options.maximize},
          {"decoupled_weight_decay", options.decoupled_weight_decay}};
}

AdamOptions decoupled(const AdamWOptions& options) {
  return {.lr = options.lr,
          .betas = options.betas,
          .eps = options.eps,
          .weight_decay = options.weight_decay,
          .amsgrad = options.amsgrad,
          .maximize = options.maximize,
          .decoupled_weight_decay = true};
}

// `step_size` and `correction` are scalars.
void update_parameter(const Tensor& parameter, const StateDict& state, const Tensor& step_size,
                      const Tensor& correction, const AdamOptions& options) {
  const Tensor gradient = parameter.grad();
  const Tensor updated[] = {parameter, state.at(kFirstMoment), state.at(kSecondMoment),
                            options.amsgrad ? state.at(kLargestSecondMoment) : Tensor()};
  const dispatch::Operand operands[] = {parameter,
                                        gradient,
                                        updated[1],
                                        updated[2],
                                        step_size,
                                        correction,
                                        Scalar(options.lr),
                                        Scalar(options.betas.first),
                                        Scalar(options.betas.second),
                                        Scalar(options.eps),
                                        Scalar(options.weight_decay),
                                        updated[3]};
  std::vector<Tensor> results = dispatch::apply_all(
      ir::table_op<"adam_update">(), std::span(operands).first(options.amsgrad ? 12 : 11),
      {options.decoupled_weight_decay, options.maximize});
  for (std::size_t i = 0; i < results.size(); ++i) {
    dispatch::assign("adam_update", updated[i], std::move(results[i]));
  }
}

}  // namespace

Adam::Adam(std::vector<Tensor> parameters, const AdamOptions& options)
    : Adam(one_group(std::move(parameters)), options) {}

Adam::Adam(std::vector<ParamGroup> groups, const AdamOptions& options)
    : Adam("Adam", std::move(groups), options) {}

Adam::Adam(std::string name, std::vector<ParamGroup> groups, const AdamOptions& options)
    : Optimizer(std::move(name), by_name(options),
                {kFirstMoment, kSecondMoment, kLargestSecondMoment}) {
  add_param_groups(std::move(groups));
}

AdamOptions Adam::options(std::size_t group) const {
  const Hyperparameters& named = options_of(group);
  return {.lr = named.at("lr"),
          .betas = {named.at("beta1"), named.at("beta2")},
          .eps = named.at("eps"),
          .weight_decay = named.at("weight_decay"),
          .amsgrad = named.at("amsgrad") != 0,
          .maximize = named.at("maximize") != 0,
          .decoupled_weight_decay = named.at("decoupled_weight_decay") != 0};
}

void Adam::set_options(const AdamOptions& options, std::optional<std::size_t> group) {
  set_hyperparameters(by_name(options), group);
}

void Adam::check(const Hyperparameters& options) const {
  check_not_negative(name(), options, {"beta1", "beta2", "eps", "weight_decay"});
  for (const char* beta : {"beta1", "beta2"}) {
    if (options.at(beta) >= 1)
      fail("{}: {} must be below 1, not {}", name(), beta, options.at(beta));
  }
}

bool Adam::uses(const std::string& name, const Hyperparameters& options) const {
  return name != kLargestSecondMoment || options.at("amsgrad") != 0;
}

void Adam::update() {
  // One small kernel finds the bias corrections of all parameters.
  const Tensor steps = count_step().to(DType::Float64);
  const auto bias = [&](const char* beta) { return 1.0 - pow(per_parameter(*this, beta), steps); };
  const Tensor step_sizes = per_parameter(*this, "lr") / bias("beta1");
  const Tensor corrections = sqrt(bias("beta2"));

  std::int64_t next = 0;
  for (std::size_t group = 0; group < param_groups().size(); ++group) {
    const AdamOptions set = options(group);
    for (const Tensor& parameter : param_groups()[group].params) {
      const std::int64_t index = next++;
      if (!parameter.grad().defined()) continue;
      const Device device = parameter.device();
      update_parameter(parameter, state(index), step_sizes.to(device)[index],
                       corrections.to(device)[index], set);
    }
  }
}

AdamW::AdamW(std::vector<Tensor> parameters, const AdamWOptions& options)
    : AdamW(one_group(std::move(parameters)), options) {}

AdamW::AdamW(std::vector<ParamGroup> groups, const AdamWOptions& options)
    : Adam("AdamW", std::move(groups), decoupled(options)) {}

AdamWOptions AdamW::options(std::size_t group) const {
  const AdamOptions all = Adam::options(group);
  return {.lr = all.lr,
          .betas = all.betas,
          .eps = all.eps,
          .weight_decay = all.weight_decay,
          .amsgrad = all.amsgrad,
          .maximize = all.maximize};
}

void AdamW::set_options(const AdamWOptions& options, std::optional<std::size_t> group) {
  Adam::set_options(decoupled(options), group);
}

}  // namespace weft::optim
