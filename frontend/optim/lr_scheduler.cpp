// Most schedules give each rate in terms of the one before, as PyTorch's do, so that several can
// drive one optimizer.
#include <weft/from_host.h>
#include <weft/lr_scheduler.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>

#include "frontend/nn/state_dicts.h"
#include "frontend/tensor/checks.h"
#include "runtime/base/check.h"

namespace weft::optim {
namespace {

using detail::check_at_least;
using detail::check_fraction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_one_for_each_group(std::string_view owner, const char* name, std::size_t count,
                              const Optimizer& optimizer) {
  if (count != optimizer.param_groups().size()) {
    fail("{}: the optimizer has {} groups, but {} is given for {}", owner,
         optimizer.param_groups().size(), name, count);
  }
}

double real(std::int64_t count) { return static_cast<double>(count); }

// From 1 at 0 to 0 at 1.
double half_cosine(double part) { return (1 + std::cos(std::numbers::pi * part)) / 2; }

std::vector<double> rates_of(const Optimizer& optimizer) {
  std::vector<double> rates;
  for (const ParamGroup& group : optimizer.param_groups()) rates.push_back(group.options.at("lr"));
  return rates;
}

}  // namespace

LRScheduler::LRScheduler(std::string name, Optimizer& optimizer)
    : name_(std::move(name)), optimizer_(&optimizer) {}

// Notes those of any new groups.
std::vector<double>& LRScheduler::base_lrs() const {
  std::vector<double>& rates = optimizer_->initial_lrs_;
  while (rates.size() < optimizer_->param_groups().size()) {
    rates.push_back(optimizer_->lr(rates.size()));
  }
  return rates;
}

double LRScheduler::base_lr(std::size_t group) const { return base_lrs().at(group); }

void LRScheduler::set_base_lr(double lr, std::size_t group) { base_lrs().at(group) = lr; }

void LRScheduler::step() {
  enter(last_epoch_ + 1);
  ++last_epoch_;
}

void LRScheduler::enter(std::int64_t epoch) {
  base_lrs();  // Before the rates change.
  std::vector<double> rates(optimizer_->param_groups().size());
  for (std::size_t group = 0; group < rates.size(); ++group) {
    rates[group] = get_lr(epoch, group);
    check_at_least(name_, "a rate", rates[group], 0);
  }
  for (std::size_t group = 0; group < rates.size(); ++group)
    optimizer_->set_lr(rates[group], group);
}

std::vector<double> LRScheduler::get_last_lr() const { return rates_of(*optimizer_); }

StateDict LRScheduler::state_dict() const {
  return {{"last_epoch", tensor(last_epoch_)}, {"base_lrs", tensor(base_lrs())}};
}

void LRScheduler::check_state_dict(const StateDict& state) const {
  detail::check_entries(name_, state, state_dict());
  detail::check_count(name_, state, "last_epoch");
  for (const double rate : state.at("base_lrs").to_vector<double>()) {
    check_at_least(name_, "a rate", rate, 0);
  }
}

void LRScheduler::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  last_epoch_ = state.at("last_epoch").item<std::int64_t>();
  optimizer_->initial_lrs_ = state.at("base_lrs").to_vector<double>();
}

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, const StepLROptions& options)
    : LRScheduler("StepLR", optimizer), step_size_(step_size), options_(options) {
  check_at_least(name(), "step_size", step_size, 1);
  check_at_least(name(), "gamma", options.gamma, 0);
  start();
}

double StepLR::get_lr(std::int64_t epoch, std::size_t group) const {
  return optimizer().lr(group) * (epoch > 0 && epoch % step_size_ == 0 ? options_.gamma : 1);
}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones,
                         const StepLROptions& options)
    : LRScheduler("MultiStepLR", optimizer), milestones_(std::move(milestones)), options_(options) {
  check_at_least(name(), "gamma", options.gamma, 0);
  start();
}

double MultiStepLR::get_lr(std::int64_t epoch, std::size_t group) const {
  return optimizer().lr(group) * std::pow(options_.gamma, std::ranges::count(milestones_, epoch));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler("ExponentialLR", optimizer), gamma_(gamma) {
  check_at_least(name(), "gamma", gamma, 0);
  start();
}

double ExponentialLR::get_lr(std::int64_t epoch, std::size_t group) const {
  return optimizer().lr(group) * (epoch > 0 ? gamma_ : 1);
}

ConstantLR::ConstantLR(Optimizer& optimizer, const ConstantLROptions& options)
    : LRScheduler("ConstantLR", optimizer), options_(options) {
  check_fraction(name(), "factor", options.factor);
  check_at_least(name(), "total_iters", options.total_iters, 0);
  start();
}

double ConstantLR::get_lr(std::int64_t epoch, std::size_t group) const {
  const double lr = optimizer().lr(group);
  if (epoch == 0) return options_.total_iters > 0 ? lr * options_.factor : lr;
  if (epoch != options_.total_iters) return lr;
  return options_.factor == 0 ? base_lr(group) : lr / options_.factor;
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : LRScheduler("LinearLR", optimizer), options_(options) {
  check_fraction(name(), "start_factor", options.start_factor);
  check_fraction(name(), "end_factor", options.end_factor);
  if (options.start_factor == 0) fail("LinearLR: start_factor must be above 0");
  check_at_least(name(), "total_iters", options.total_iters, 0);
  start();
}

double LinearLR::get_lr(std::int64_t epoch, std::size_t group) const {
  const auto factor = [&](std::int64_t at) {
    if (at < 0) return 1.0;
    if (at >= options_.total_iters) return options_.end_factor;
    return std::lerp(options_.start_factor, options_.end_factor,
                     real(at) / real(options_.total_iters));
  };
  const double lr = optimizer().lr(group);
  return epoch > options_.total_iters ? lr : lr * (factor(epoch) / factor(epoch - 1));
}

PolynomialLR::PolynomialLR(Optimizer& optimizer, const PolynomialLROptions& options)
    : LRScheduler("PolynomialLR", optimizer), options_(options) {
  check_at_least(name(), "total_iters", options.total_iters, 0);
  check_at_least(name(), "power", options.power, 0);
  start();
}

double PolynomialLR::get_lr(std::int64_t epoch, std::size_t group) const {
  const double lr = optimizer().lr(group);
  const double left = real(options_.total_iters - epoch);
  return epoch == 0 || left < 0 ? lr : lr * std::pow(left / (left + 1), options_.power);
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max,
                                     const CosineAnnealingLROptions& options)
    : LRScheduler("CosineAnnealingLR", optimizer), t_max_(t_max), options_(options) {
  check_at_least(name(), "t_max", t_max, 1);
  check_at_least(name(), "eta_min", options.eta_min, 0);
  start();
}

double CosineAnnealingLR::get_lr(std::int64_t epoch, std::size_t group) const {
  const double lr = optimizer().lr(group);
  if (epoch == 0) return lr;
  const double before = half_cosine(real(epoch - 1) / real(t_max_));
  const double now = half_cosine(real(epoch) / real(t_max_));
  // At the bottom of the wave, the rate no longer says how high the wave is.
  if (before == 0) return lr + (base_lr(group) - options_.eta_min) * now;
  return options_.eta_min + (lr - options_.eta_min) * (now / before);
}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(
    Optimizer& optimizer, std::int64_t t_0, const CosineAnnealingWarmRestartsOptions& options)
    : LRScheduler("CosineAnnealingWarmRestarts", optimizer), t_0_(t_0), options_(options) {
  check_at_least(name(), "t_0", t_0, 1);
  check_at_least(name(), "t_mult", options.t_mult, 1);
  check_at_least(name(), "eta_min", options.eta_min, 0);
  start();
}

double CosineAnnealingWarmRestarts::get_lr(std::int64_t epoch, std::size_t group) const {
  double position = real(options_.t_mult == 1 ? epoch % t_0_ : epoch);
  double length = real(t_0_);
  while (position >= length) {
    position -= length;
    length *= real(options_.t_mult);
  }
  return std::lerp(options_.eta_min, base_lr(group), half_cosine(position / length));
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, std::int64_t total_steps,
                       const OneCycleLROptions& options)
    : OneCycleLR(optimizer, std::vector(optimizer.param_groups().size(), max_lr), total_steps,
                 options) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, std::vector<double> max_lr, std::int64_t total_steps,
                       const OneCycleLROptions& options)
    : LRScheduler("OneCycleLR", optimizer),
      max_lr_(std::move(max_lr)),
      total_steps_(total_steps),
      options_(options) {
  check_one_for_each_group(name(), "max_lr", max_lr_.size(), optimizer);
  check_at_least(name(), "total_steps", total_steps, 1);
  check_fraction(name(), "pct_start", options.pct_start);
  check_fraction(name(), "base_momentum", options.base_momentum);
  for (const double peak : max_lr_) check_at_least(name(), "max_lr", peak, 0);
  if (!(options.div_factor > 0 && options.final_div_factor > 0)) {
    fail("OneCycleLR: div_factor and final_div_factor must be above 0");
  }
  start();
  for (std::size_t group = 0; group < max_lr_.size(); ++group) {
    set_base_lr(max_lr_[group] / options.div_factor, group);
  }
}

double OneCycleLR::along_cycle(std::int64_t epoch, double first, double peak, double last) const {
  const double now = real(epoch);
  const auto between = [&](double begin, double end, double from, double to) {
    const double part = end == begin ? 1 : (now - begin) / (end - begin);
    return options_.anneal_strategy == AnnealStrategy::Cos
               ? std::lerp(to, from, half_cosine(part))
               : std::lerp(from, to, std::min(part, 1.0));
  };
  const double top = options_.pct_start * real(total_steps_) - 1;
  const double end = real(total_steps_ - 1);
  if (now <= top) return between(0, top, first, peak);
  if (!options_.three_phase) return between(top, end, peak, last);
  return now <= 2 * top ? between(top, 2 * top, peak, first) : between(2 * top, end, first, last);
}

double OneCycleLR::get_lr(std::int64_t epoch, std::size_t group) const {
  const double first = max_lr_[group] / options_.div_factor;
  return along_cycle(epoch, first, max_lr_[group], first / options_.final_div_factor);
}

void OneCycleLR::enter(std::int64_t epoch) {
  check_one_for_each_group(name(), "max_lr", max_lr_.size(), optimizer());
  if (epoch > total_steps_) fail("OneCycleLR: all of its {} steps have been taken", total_steps_);
  if (options_.cycle_momentum) {
    const bool has_betas = optimizer().param_groups().front().options.contains("beta1");
    const double most = options_.max_momentum;
    optimizer().set_hyperparameters({{has_betas ? "beta1" : "momentum",
                                      along_cycle(epoch, most, options_.base_momentum, most)}});
  }
  LRScheduler::enter(epoch);
}

LambdaLR::LambdaLR(Optimizer& optimizer, const Function& lr_lambda)
    : LambdaLR(optimizer, std::vector(optimizer.param_groups().size(), lr_lambda)) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Function> lr_lambdas)
    : LRScheduler("LambdaLR", optimizer), lr_lambdas_(std::move(lr_lambdas)) {
  for (const Function& function : lr_lambdas_) {
    if (!function) fail("LambdaLR: the function is empty");
  }
  start();
}

double LambdaLR::get_lr(std::int64_t epoch, std::size_t group) const {
  check_one_for_each_group(name(), "a function", lr_lambdas_.size(), optimizer());
  return base_lr(group) * lr_lambdas_[group](epoch);
}

SequentialLR::SequentialLR(Optimizer& optimizer, std::vector<Phase> schedulers,
                           std::vector<std::int64_t> milestones)
    : LRScheduler("SequentialLR", optimizer),
      phases_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  if (phases_.size() != milestones_.size() + 1) {
    fail("SequentialLR: {} milestones need {} schedulers, not {}", milestones_.size(),
         milestones_.size() + 1, phases_.size());
  }
  milestones_.insert(milestones_.begin(), 0);
  if (!std::ranges::is_sorted(milestones_)) {
    fail("SequentialLR: the milestones must ascend, and not be negative");
  }
  for (const Phase& phase : phases_) {
    if (phase.scheduler_->optimizer_ != &optimizer) {
      fail("SequentialLR: its {} belongs to another optimizer", phase.scheduler_->name_);
    }
  }
  start();
}

// What each phase starts from.
double SequentialLR::get_lr(std::int64_t /*epoch*/, std::size_t group) const {
  return base_lr(group);
}

void SequentialLR::enter(std::int64_t epoch) {
  const auto begin = std::ranges::upper_bound(milestones_, epoch) - 1;
  if (epoch == *begin) LRScheduler::enter(epoch);
  phases_[begin - milestones_.begin()].scheduler_->enter(epoch - *begin);
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : optimizer_(&optimizer),
      options_(options),
      best_(options.mode == PlateauMode::Min ? kInfinity : -kInfinity) {
  if (!(options.factor >= 0 && options.factor < 1)) {
    fail("ReduceLROnPlateau: factor must be at least 0 and below 1, not {}", options.factor);
  }
  check_at_least("ReduceLROnPlateau", "patience", options.patience, 0);
  check_at_least("ReduceLROnPlateau", "cooldown", options.cooldown, 0);
}

bool ReduceLROnPlateau::improves(double metric) const {
  const bool falls = options_.mode == PlateauMode::Min;
  const double margin = falls ? -options_.threshold : options_.threshold;
  const double bar =
      options_.threshold_mode == ThresholdMode::Rel ? best_ * (1 + margin) : best_ + margin;
  return falls ? metric < bar : metric > bar;
}

void ReduceLROnPlateau::step(double metric) {
  ++num_bad_epochs_;
  if (improves(metric)) {
    best_ = metric;
    num_bad_epochs_ = 0;
  }
  if (cooldown_counter_ > 0) {
    --cooldown_counter_;
    num_bad_epochs_ = 0;
  }
  if (num_bad_epochs_ <= options_.patience) return;

  for (std::size_t group = 0; group < optimizer_->param_groups().size(); ++group) {
    const double lr = optimizer_->lr(group);
    const double reduced = std::max(lr * options_.factor, options_.min_lr);
    if (lr - reduced > options_.eps) optimizer_->set_lr(reduced, group);
  }
  cooldown_counter_ = options_.cooldown;
  num_bad_epochs_ = 0;
}

std::vector<double> ReduceLROnPlateau::get_last_lr() const { return rates_of(*optimizer_); }

StateDict ReduceLROnPlateau::state_dict() const {
  return {{"best", detail::real_entry(best_)},
          {"num_bad_epochs", tensor(num_bad_epochs_)},
          {"cooldown_counter", tensor(cooldown_counter_)}};
}

void ReduceLROnPlateau::check_state_dict(const StateDict& state) const {
  detail::check_entries("ReduceLROnPlateau", state, state_dict());
  detail::check_count("ReduceLROnPlateau", state, "num_bad_epochs");
  detail::check_count("ReduceLROnPlateau", state, "cooldown_counter");
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) {
  check_state_dict(state);
  best_ = state.at("best").item<double>();
  num_bad_epochs_ = state.at("num_bad_epochs").item<std::int64_t>();
  cooldown_counter_ = state.at("cooldown_counter").item<std::int64_t>();
}

}  // namespace weft::optim
