#include <weft/lbfgs.h>

#include <weft/guards.h>
#include <weft/manipulation.h>
#include <weft/ops.h>
#include <weft/products.h>
#include <algorithm>
#include <cmath>
#include <limits>
#include "frontend/nn/state_dicts.h"
#include "frontend/ops/record.h"
#include "frontend/optim/line_search.h"
#include "frontend/tensor/checks.h"

namespace weft::optim {
namespace {

using ops::fused;

// A step over which the gradient changes less than this says nothing of the curvature.
constexpr double kLeastCurvature = 1e-10;

double largest(const Tensor& vector) {
  return fused([&] { return abs(vector).amax(); }).item<double>();
}

double product(const Tensor& a, const Tensor& b) { return dot(a, b).item<double>(); }

std::int64_t total_size(const std::vector<Tensor>& parameters) {
  std::int64_t size = 0;
  for (const Tensor& parameter : parameters) size += parameter.numel();
  return size;
}

// The parameters as one vector, and the loss as a function of it.
class Objective {
 public:
  Objective(const std::vector<Tensor>& parameters, const std::function<Tensor()>& closure)
      : parameters_(parameters), closure_(closure) {}

  Tensor position() const {
    return joined([](const Tensor& parameter) { return parameter; });
  }

  void move_to(const Tensor& from, const Tensor& direction, double distance) const {
    dispatch::as_one_program([&] {
      const Tensor position = from + direction * distance;
      std::int64_t offset = 0;
      for (const Tensor& parameter : parameters_) {
        parameter.copy_(position.narrow(0, offset, parameter.numel()).reshape(parameter.shape()));
        offset += parameter.numel();
      }
    });
  }

  // At the parameters as they are.
  Probe evaluate() {
    ++evaluations;
    for (const Tensor& parameter : parameters_) parameter.set_grad({});
    {
      const GradModeGuard with_gradients(true);
      loss = closure_();
    }
    if (!loss.defined() || loss.numel() != 1)
      fail("LBFGS: the closure must return the loss, as one element");
    if (std::ranges::none_of(parameters_,
                             [](const Tensor& parameter) { return parameter.grad().defined(); })) {
      fail("LBFGS: no parameter has a gradient; the closure must call backward()");
    }
    return {.loss = loss.item<double>(),
            .gradient = joined([](const Tensor& parameter) {
              return parameter.grad().defined() ? parameter.grad() : zeros_like(parameter);
            })};
  }

  std::int64_t evaluations = 0;
  Tensor loss;

 private:
  Tensor joined(Tensor (*part_of)(const Tensor&)) const {
    return fused([&] {
      std::vector<Tensor> parts;
      for (const Tensor& parameter : parameters_) parts.push_back(part_of(parameter).flatten());
      return cat(parts);
    });
  }

  const std::vector<Tensor>& parameters_;
  const std::function<Tensor()>& closure_;
};

}  // namespace

LBFGS::LBFGS(std::vector<Tensor> parameters, const LBFGSOptions& options)
    : parameters_(std::move(parameters)), options_(options) {
  detail::check_at_least("LBFGS", "lr", options.lr, 0);
  detail::check_at_least("LBFGS", "max_iter", options.max_iter, 1);
  detail::check_at_least("LBFGS", "history_size", options.history_size, 1);
  if (parameters_.empty()) fail("LBFGS: the list of parameters is empty");
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& parameter = parameters_[i];
    if (!parameter.defined() || !parameter.is_floating_point() || !parameter.is_leaf())
      fail("LBFGS: parameter {} is not a floating-point leaf", i);
    if (parameter.dtype() != parameters_[0].dtype() ||
        parameter.device() != parameters_[0].device()) {
      fail("LBFGS: parameters 0 and {} differ in dtype or device", i);
    }
  }
}

void LBFGS::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

void LBFGS::remember(const Tensor& step, const Tensor& change) {
  const double curvature = product(step, change);
  if (!(curvature > kLeastCurvature)) return;
  if (std::ssize(history_) == options_.history_size) history_.pop_front();
  history_.push_back({step, change, curvature});
}

// The two-loop recursion. Each round is the same small program, however long the history is.
Tensor LBFGS::direction(const Tensor& gradient) const {
  Tensor result = -gradient;
  if (history_.empty()) return result;
  std::vector<Tensor> shares(history_.size());
  for (std::size_t i = history_.size(); i-- > 0;) {
    dispatch::as_one_program([&] {
      shares[i] = dot(history_[i].step, result) / history_[i].product;
      result = result - history_[i].change * shares[i];
    });
  }
  const Curvature& newest = history_.back();
  result = result * (newest.product / product(newest.change, newest.change));
  for (std::size_t i = 0; i < history_.size(); ++i) {
    const Curvature& past = history_[i];
    result = fused(
        [&] { return result + past.step * (shares[i] - dot(past.change, result) / past.product); });
  }
  return result;
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) {
  const NoGradGuard no_grad;
  // The largest integer is a common way to say that there is no limit.
  const std::int64_t iterations =
      std::min(options_.max_iter, std::numeric_limits<std::int64_t>::max() / 5);
  const std::int64_t max_evaluations = options_.max_eval.value_or(iterations * 5 / 4);
  Objective objective(parameters_, closure);
  Probe here = objective.evaluate();
  Tensor first_loss = objective.loss;
  for (std::int64_t iteration = 1;
       here.gradient.numel() > 0 && !(largest(here.gradient) <= options_.tolerance_grad);
       ++iteration) {
    double distance = options_.lr;
    if (last_step_.defined()) {
      remember(last_step_, here.gradient - last_gradient_);
    } else {
      distance *= std::min(1.0, 1 / abs(here.gradient).sum().item<double>());
    }
    const Tensor along = direction(here.gradient);
    last_gradient_ = here.gradient;
    last_step_ = zeros_like(along);
    here.distance = 0;
    here.slope = product(here.gradient, along);
    if (here.slope > -options_.tolerance_change) break;

    const Tensor from = objective.position();
    const auto probe = [&](double at) {
      objective.move_to(from, along, at);
      Probe found = objective.evaluate();
      found.distance = at;
      found.slope = product(found.gradient, along);
      return found;
    };
    const bool is_last = iteration == options_.max_iter;
    const double reach = largest(along);
    Probe next{.distance = distance};
    if (options_.line_search == LineSearch::StrongWolfe) {
      next =
          search_line(probe, here, distance,
                      {max_evaluations - objective.evaluations, options_.tolerance_change / reach});
    } else if (!is_last) {
      next = probe(distance);
    }
    objective.move_to(from, along, next.distance);
    last_step_ = along * next.distance;
    if (is_last || objective.evaluations >= max_evaluations ||
        reach * next.distance <= options_.tolerance_change ||
        std::abs(next.loss - here.loss) < options_.tolerance_change) {
      break;
    }
    here = std::move(next);
  }
  return first_loss;
}

// "steps" and "changes" have a row for each of the history. Once there has been an iteration, a
// last row holds its step and its gradient.
StateDict LBFGS::state_dict() const {
  std::vector<Tensor> steps;
  std::vector<Tensor> changes;
  for (const Curvature& past : history_) {
    steps.push_back(past.step);
    changes.push_back(past.change);
  }
  if (!last_step_.defined()) {
    const Tensor none = zeros({0, total_size(parameters_)});
    return {{"steps", none}, {"changes", none}};
  }
  steps.push_back(last_step_);
  changes.push_back(last_gradient_);
  return {{"steps", stack(steps)}, {"changes", stack(changes)}};
}

void LBFGS::check_state_dict(const StateDict& state) const {
  const auto steps = state.find("steps");
  const bool has_rows = steps != state.end() && steps->second.defined() && steps->second.dim() == 2;
  const Tensor like =
      zeros({}).expand({has_rows ? steps->second.size(0) : 0, total_size(parameters_)});
  detail::check_entries("LBFGS", state, {{"steps", like}, {"changes", like}});
}

void LBFGS::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  const auto row = [&](const char* name, std::int64_t index) {
    return state.at(name)
        .detach()[index]
        .to(parameters_[0].device())
        .to(parameters_[0].dtype())
        .clone();
  };
  history_.clear();
  last_step_ = last_gradient_ = {};
  for (std::int64_t i = 0; i < state.at("steps").size(0); ++i) {
    if (i > 0) remember(last_step_, last_gradient_);
    last_step_ = row("steps", i);
    last_gradient_ = row("changes", i);
  }
}

}  // namespace weft::optim
