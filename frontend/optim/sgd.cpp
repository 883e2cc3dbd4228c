#include <weft/guards.h>
#include <weft/ops.h>
#include <weft/optim.h>

#include <utility>

#include "frontend/dispatch.h"
#include "frontend/ops/sgd_update.h"
#include "runtime/check.h"

namespace weft::optim {
namespace {

void check(const SGDOptions& options) {
  auto check_sign = [](const char* name, double value) {
    if (!(value >= 0)) fail("SGD: {} must be at least 0, not {}", name, value);
  };
  check_sign("lr", options.lr);
  check_sign("momentum", options.momentum);
  check_sign("weight_decay", options.weight_decay);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("SGD: nesterov needs momentum and no dampening");
  }
}

}  // namespace

SGD::SGD(std::vector<Tensor> parameters, const SGDOptions& options)
    : Optimizer("SGD", std::move(parameters)), states_(this->parameters().size()) {
  set_options(options);
}

void SGD::set_lr(double lr) {
  SGDOptions changed = options_;
  changed.lr = lr;
  set_options(changed);
}

void SGD::set_options(const SGDOptions& options) {
  check(options);
  for (std::size_t i = 0; i < states_.size() && options.momentum != 0; ++i) {
    Tensor& buffer = states_[i].momentum_buffer;
    const Tensor& parameter = parameters()[i];
    if (buffer.defined()) continue;
    buffer = dispatch::stored_like(parameter, [&] { return zeros_like(parameter); });
  }
  options_ = options;
}

void SGD::step() {
  const NoGradGuard no_grad;
  // Even outside `jit`, this makes a few launches of what would be one for each parameter.
  dispatch::as_one_program([&] {
    for (std::size_t i = 0; i < states_.size(); ++i) update(parameters()[i], states_[i]);
  });
}

void SGD::update(const Tensor& parameter, State& state) const {
  const Tensor gradient = parameter.grad();
  if (!gradient.defined()) return;
  const bool has_momentum = options_.momentum != 0;
  const Tensor& buffer = state.momentum_buffer;
  // The module may have been moved or converted since the state was made.
  if (has_momentum &&
      (buffer.device() != parameter.device() || buffer.dtype() != parameter.dtype())) {
    dispatch::move_in_place(buffer, parameter.device(), parameter.dtype());
  }
  ops::sgd_update(parameter, gradient, has_momentum ? buffer : Tensor(),
                  {.lr = options_.lr,
                   .momentum = options_.momentum,
                   .dampening = state.has_stepped ? options_.dampening : 0,
                   .weight_decay = options_.weight_decay,
                   .nesterov = options_.nesterov,
                   .maximize = options_.maximize});
  state.has_stepped = state.has_stepped || has_momentum;
}

}  // namespace weft::optim
