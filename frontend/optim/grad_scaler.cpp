#include <weft/from_host.h>
#include <weft/grad_scaler.h>
#include <weft/guards.h>
#include <weft/ops.h>

#include <cstddef>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "frontend/nn/state_dicts.h"
#include "frontend/optim/gradients.h"
#include "frontend/tensor/checks.h"
#include "frontend/tensor/dispatch.h"
#include "runtime/base/check.h"

namespace weft::optim {
namespace {

constexpr double kLargestScale = std::numeric_limits<float>::max();

void check_scale(double scale) {
  if (!(scale > 0 && scale <= kLargestScale)) {
    fail("GradScaler: the scale must be a finite float32 above 0, not {}", scale);
  }
}

const GradScalerOptions& checked(const GradScalerOptions& options) {
  check_scale(options.init_scale);
  if (!(options.growth_factor > 1)) {
    fail("GradScaler: growth_factor must be above 1, not {}", options.growth_factor);
  }
  if (!(options.backoff_factor > 0 && options.backoff_factor < 1)) {
    fail("GradScaler: backoff_factor must be between 0 and 1, not {}", options.backoff_factor);
  }
  detail::check_at_least("GradScaler", "growth_interval", options.growth_interval, 1);
  return options;
}

GradScalerOptions options_in(const StateDict& state) {
  return {.init_scale = state.at("scale").item<double>(),
          .growth_factor = state.at("growth_factor").item<double>(),
          .backoff_factor = state.at("backoff_factor").item<double>(),
          .growth_interval = state.at("growth_interval").item<std::int64_t>()};
}

// A jitted call that fails takes back the tensors of the steps after the failure.
void drop_undone(auto& progress) {
  std::erase_if(progress, [](const auto& entry) { return !entry.second.overflowed.defined(); });
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(checked(options)), scale_(tensor(options.init_scale)), growth_tracker_(tensor(0)) {}

Tensor GradScaler::scale(const Tensor& loss) {
  if (!options_.enabled) return loss;
  if (const Device device = loss.device(); scale_.device() != device) {
    dispatch::move_in_place(scale_, device, std::nullopt);
    dispatch::move_in_place(growth_tracker_, device, std::nullopt);
  }
  return loss * scale_;
}

void GradScaler::unscale_(Optimizer& optimizer) {
  if (!options_.enabled) return;
  drop_undone(progress_);
  if (const auto done = progress_.find(&optimizer); done != progress_.end()) {
    fail("GradScaler::unscale_: {} has been called for this optimizer since the last update()",
         done->second.stepped ? "step()" : "unscale_()");
  }
  const std::vector<Tensor> gradients = gradients_of("unscale_", optimizer.parameters());
  for (const Tensor& gradient : gradients) {
    if (gradient.dtype() == DType::Float16) {
      fail(
          "GradScaler: float16 gradients would underflow when unscaled; keep the parameters in "
          "float32, and compute under an AutocastGuard");
    }
  }
  const NoGradGuard no_grad;
  Tensor overflowed;
  dispatch::as_one_program([&] {
    // Zero times an infinity is NaN, and no finite element can make this sum overflow.
    const auto poison = [](const Tensor& gradient) { return (gradient * 0).sum(); };
    overflowed = gradients.empty() ? tensor(false, {.device = scale_.device()})
                                   : isnan(measure_all(gradients, poison, std::plus()));
    const Tensor inverse = reciprocal(scale_);
    for (const Tensor& gradient : gradients) gradient.mul_(inverse.to(gradient.device()));
  });
  progress_[&optimizer].overflowed = std::move(overflowed);
}

void GradScaler::step(Optimizer& optimizer) {
  if (!options_.enabled) return optimizer.step();
  const NoGradGuard no_grad;
  dispatch::as_one_program([&] {
    drop_undone(progress_);
    if (!progress_.contains(&optimizer)) unscale_(optimizer);
    Progress& progress = progress_.at(&optimizer);
    if (progress.stepped) {
      fail("GradScaler::step: it has been called for this optimizer since the last update()");
    }
    // No copy is ever made: the choice between old and new joins the optimizer's own kernels.
    const std::vector<Tensor> updated = optimizer.updated_tensors();
    std::vector<Tensor> old;
    old.reserve(updated.size());
    for (const Tensor& each : updated) old.push_back(each.clone());
    optimizer.step();
    for (std::size_t i = 0; i < updated.size(); ++i) {
      const Tensor skips = progress.overflowed.to(updated[i].device());
      dispatch::assign("GradScaler::step", updated[i], where(skips, old[i], updated[i]));
    }
    progress.stepped = true;
  });
}

void GradScaler::update(std::optional<double> new_scale) {
  if (!options_.enabled) return;
  if (new_scale) {
    check_scale(*new_scale);
    scale_.fill_(*new_scale);
    progress_.clear();
    return;
  }
  drop_undone(progress_);
  if (progress_.empty()) fail("GradScaler::update: step() has not been called since the last one");
  dispatch::as_one_program([&] {
    Tensor overflowed;
    for (const auto& [optimizer, progress] : std::exchange(progress_, {})) {
      const Tensor here = progress.overflowed.to(scale_.device());
      overflowed = overflowed.defined() ? overflowed | here : here;
    }
    const Tensor count = growth_tracker_ + 1;
    const Tensor due = count >= options_.growth_interval;
    const Tensor now = scale_.to(DType::Float64);
    const Tensor grown = now * options_.growth_factor;
    scale_.copy_(where(overflowed, now * options_.backoff_factor,
                       where(due & (grown <= kLargestScale), grown, now)));
    growth_tracker_.copy_(where(overflowed | due, 0, count));
  });
}

double GradScaler::get_scale(std::source_location at) const {
  return options_.enabled ? scale_.item<double>(at) : 1;
}

StateDict GradScaler::state_dict() const {
  if (!options_.enabled) return {};
  return {{"scale", scale_.detach()},
          {"growth_factor", detail::real_entry(options_.growth_factor)},
          {"backoff_factor", detail::real_entry(options_.backoff_factor)},
          {"growth_interval", tensor(options_.growth_interval)},
          {"growth_tracker", growth_tracker_.detach()}};
}

void GradScaler::check_state_dict(const StateDict& state) const {
  if (!options_.enabled) return;
  detail::check_entries("GradScaler", state, state_dict());
  detail::check_count("GradScaler", state, "growth_tracker");
  checked(options_in(state));
}

void GradScaler::load_state_dict(const StateDict& state) {
  if (!options_.enabled) return;
  check_state_dict(state);
  const NoGradGuard no_grad;
  options_ = options_in(state);
  scale_.copy_(state.at("scale"));
  growth_tracker_.copy_(state.at("growth_tracker"));
  progress_.clear();
}

}  // namespace weft::optim
