#include <weft/from_host.h>
#include <weft/guards.h>
#include <weft/ops.h>
#include <weft/optim.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/check.h"
#include "runtime/base/wording.h"

namespace weft::optim {
namespace {

std::string group_key(std::size_t group, const std::string& name) {
  return format_text("param_groups.{}.{}", group, name);
}

std::string state_key(std::size_t parameter, const std::string& name) {
  return format_text("state.{}.{}", parameter, name);
}

// `options`, with the values that `state` has for them.
Hyperparameters read_options(const StateDict& state, std::size_t group, Hyperparameters options) {
  for (auto& [name, value] : options) {
    const auto entry = state.find(group_key(group, name));
    if (entry != state.end() && entry->second.defined() && entry->second.dim() == 0) {
      value = entry->second.item<double>();
    }
  }
  return options;
}

}  // namespace

Optimizer::Optimizer(std::string name, Hyperparameters defaults,
                     std::vector<std::string> state_names)
    : name_(std::move(name)), defaults_(std::move(defaults)), state_names_(std::move(state_names)) {
  if (!defaults_.contains("lr")) fail("{}: an optimizer needs the option lr", name_);
}

void Optimizer::add_param_groups(std::vector<ParamGroup> groups) {
  for (ParamGroup& group : groups) add_param_group(std::move(group));
  if (parameters_.empty()) fail("{}: the list of parameters is empty", name_);
}

void Optimizer::add_param_group(ParamGroup group) {
  group.options = changed(defaults_, group.options);
  std::vector<Tensor> all = parameters_;
  for (const Tensor& parameter : group.params) {
    const std::size_t i = all.size();
    if (!parameter.defined()) fail("{}: parameter {} is undefined", name_, i);
    if (!parameter.is_floating_point()) {
      fail("{}: parameter {} is {}, not floating-point", name_, i, parameter.dtype());
    }
    if (!parameter.is_leaf()) fail("{}: parameter {} is the result of an op, not a leaf", name_, i);
    for (std::size_t j = 0; j < i; ++j) {
      if (parameter.is_same(all[j]))
        fail("{}: parameters {} and {} are the same tensor", name_, j, i);
    }
    all.push_back(parameter);
  }

  std::vector<std::int64_t> steps;
  if (steps_.defined()) steps = steps_.to_vector<std::int64_t>();
  steps.resize(all.size());
  if (!all.empty()) steps_ = tensor(steps, {.device = all.front().device()});
  parameters_ = std::move(all);
  groups_.push_back(std::move(group));
  make_state();
}

Hyperparameters Optimizer::changed(Hyperparameters options, const Hyperparameters& changes) const {
  for (const auto& [name, value] : changes) {
    const auto option = options.find(name);
    if (option == options.end()) {
      std::vector<std::string> known;
      for (const auto& entry : options) known.push_back(entry.first);
      fail("{}: there is no option '{}'; there are {}", name_, name, listed(known));
    }
    option->second = value;
  }
  detail::check_at_least(name_, "lr", options.at("lr"), 0);
  check(options);
  return options;
}

void Optimizer::make_state() {
  states_.resize(parameters_.size());
  auto state = states_.begin();
  for (const ParamGroup& group : groups_) {
    for (const std::string& name : state_names_) {
      // A group's parameters get a state together, and the last one is the last to get it.
      const auto end = state + std::ssize(group.params);
      if (state == end || (end - 1)->contains(name) || !uses(name, group.options)) continue;
      // At once, also inside `jit`: the entries would outlast a call that fails.
      detail::current_trace().aside([&] {
        for (std::ptrdiff_t i = 0; i < end - state; ++i)
          state[i][name] = zeros_like(group.params[i]);
      });
    }
    state += std::ssize(group.params);
  }
}

const Hyperparameters& Optimizer::options_of(std::size_t group) const {
  if (group >= groups_.size()) {
    fail("{}: there is no group {}; there are {}", name_, group, groups_.size());
  }
  return groups_[group].options;
}

double Optimizer::lr(std::size_t group) const { return options_of(group).at("lr"); }

void Optimizer::set_lr(double lr, std::optional<std::size_t> group) {
  set_hyperparameters({{"lr", lr}}, group);
}

void Optimizer::set_hyperparameters(const Hyperparameters& changes,
                                    std::optional<std::size_t> group) {
  const std::size_t first = group.value_or(0);
  std::vector<Hyperparameters> checked(group ? 1 : groups_.size());
  for (std::size_t i = 0; i < checked.size(); ++i) {
    checked[i] = changed(options_of(first + i), changes);
  }
  for (std::size_t i = 0; i < checked.size(); ++i) {
    groups_[first + i].options = std::move(checked[i]);
  }
  make_state();
}

// The module may have been moved or converted since the state was made.
void Optimizer::follow_parameters() {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Device device = parameters_[i].device();
    const DType dtype = parameters_[i].dtype();
    for (const auto& [name, held] : states_[i]) {
      if (held.device() != device || held.dtype() != dtype) {
        dispatch::move_in_place(held, device, dtype);
      }
    }
  }
  if (const Device device = parameters_.front().device(); steps_.device() != device) {
    dispatch::move_in_place(steps_, device, std::nullopt);
  }
}

std::vector<Tensor> Optimizer::updated_tensors() {
  follow_parameters();
  std::vector<Tensor> tensors = {steps_};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!parameters_[i].grad().defined()) continue;
    tensors.push_back(parameters_[i]);
    for (const auto& [name, held] : states_[i]) tensors.push_back(held);
  }
  return tensors;
}

void Optimizer::step() {
  const NoGradGuard no_grad;
  follow_parameters();
  // Even outside `jit`, this makes a few launches of what would be one for each parameter.
  dispatch::as_one_program([&] { update(); });
}

Tensor Optimizer::count_step() {
  std::vector<bool> stepping(parameters_.size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    stepping[i] = !states_[i].empty() && parameters_[i].grad().defined();
  }
  if (std::ranges::count(stepping, true) == 0) return steps_;
  if (stepping != stepped_ || increments_.device() != steps_.device()) {
    // The two go together, so a failed call must not take back just the tensor.
    const Tensor made = tensor(stepping, {.dtype = DType::Int64, .device = steps_.device()});
    detail::TensorAccess::rebind(increments_, detail::TensorAccess::pointer(made));
    stepped_ = std::move(stepping);
  }
  return steps_.add_(increments_);
}

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

StateDict Optimizer::state_dict() const {
  StateDict state = {{"step", steps_.detach()}};
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    state[group_key(group, "size")] = tensor(std::ssize(groups_[group].params));
    for (const auto& [name, value] : groups_[group].options) {
      state[group_key(group, name)] = detail::real_entry(value);
    }
  }
  for (std::size_t i = 0; i < states_.size(); ++i) {
    for (const auto& [name, held] : states_[i]) state[state_key(i, name)] = held.detach();
  }
  return state;
}

void Optimizer::check_state_dict(const StateDict& state) const {
  StateDict expected = state_dict();
  std::size_t first = 0;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    const std::vector<Tensor>& params = groups_[group].params;
    const Hyperparameters options = changed(read_options(state, group, options_of(group)), {});
    for (const std::string& name : state_names_) {
      // State that the options have stopped using is kept, so it may be there.
      const bool wanted = uses(name, options) || state.contains(state_key(first, name));
      for (std::size_t i = 0; i < params.size(); ++i) {
        expected.erase(state_key(first + i, name));
        if (wanted) expected[state_key(first + i, name)] = params[i];
      }
    }
    first += params.size();
  }
  detail::check_entries(name_, state, expected);

  for (std::size_t group = 0; group < groups_.size(); ++group) {
    const auto size = state.at(group_key(group, "size")).item<std::int64_t>();
    if (size != std::ssize(groups_[group].params)) {
      fail("{}: group {} has {} parameters, but the state's has {}", name_, group,
           groups_[group].params.size(), size);
    }
  }
  detail::check_count(name_, state, "step");
}

void Optimizer::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  const NoGradGuard no_grad;
  follow_parameters();
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    groups_[group].options = read_options(state, group, options_of(group));
  }
  steps_.copy_(state.at("step"));
  for (std::size_t i = 0; i < states_.size(); ++i) {
    for (const std::string& name : state_names_) {
      if (const auto source = state.find(state_key(i, name)); source == state.end()) {
        states_[i].erase(name);
      } else {
        if (!states_[i].contains(name)) states_[i][name] = zeros_like(parameters_[i]);
        states_[i][name].copy_(source->second);
      }
    }
  }
}

}  // namespace weft::optim
