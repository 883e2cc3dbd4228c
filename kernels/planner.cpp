#include "kernels/planner.h"

#include <weft/settings.h>

#include <mutex>
#include <ranges>
#include <set>
#include <utility>

#include "kernels/autotuning.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/once_cache.h"
#include "runtime/memory/reclaimable.h"

namespace weft::kernels {

struct Planner::Claim {
  explicit Claim(CallKind claimed)
      : kind(std::move(claimed)),
        tuned(kind.cache_bytes / kind.plan_bytes),
        untuned(kind.cache_bytes / kind.plan_bytes) {}

  CallKind kind;
  // Another timing might choose otherwise, so empty_cache() leaves these.
  OnceCache<Hash, CallRef> tuned;
  OnceCache<Hash, CallRef> untuned;
};

Planner::Planner(std::unique_ptr<TuningDevice> device) : device_(std::move(device)) {}

void Planner::claim(CallKind kind) {
  auto added = std::make_shared<Claim>(std::move(kind));
  const std::weak_ptr<Claim> watched = added;
  add_reclaimable(
      [watched] {
        const std::shared_ptr<Claim> held = watched.lock();
        return held ? held->untuned.size() * held->kind.plan_bytes : 0;
      },
      [watched] {
        if (const std::shared_ptr<Claim> held = watched.lock()) held->untuned.clear();
      });
  const std::scoped_lock lock(mutex_);
  claims_.push_back(std::move(added));
}

Planner::Claim* Planner::find(std::string_view op) const {
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Claim>& claimed : std::views::reverse(claims_)) {
    if (claimed->kind.op == op) return claimed.get();
  }
  return nullptr;
}

const CallKind* Planner::kind(std::string_view op) const {
  const Claim* claimed = find(op);
  return claimed == nullptr ? nullptr : &claimed->kind;
}

CallRef Planner::plan(const Problem& problem, bool tune) {
  Claim* claimed = find(problem.op);
  if (claimed == nullptr) return nullptr;
  tune = tune && device_ && !problem.sizes_vary && tuning_enabled();
  const auto choose = [&] {
    const CallKind& its_kind = claimed->kind;
    CallRef call = tune ? autotune(its_kind, problem, *device_) : cheapest(its_kind, problem);
    if (!problem.sizes_vary) {
      log_debug(format_text("{}: {}", describe(problem), call ? call->name() : "no library plan"));
    }
    return call;
  };
  const Hash key = hash_of(problem, device_ ? device_->threads() : 1);
  return (tune ? claimed->tuned : claimed->untuned).get(key, [&] {
    return device_ ? device_->planning(choose) : choose();
  });
}

std::string Planner::describe(const Problem& problem) const {
  const CallKind* claimed = kind(problem.op);
  return claimed == nullptr ? to_string(problem) : claimed->describe(problem);
}

cache::Fields Planner::environment() const {
  cache::Fields fields = device_ ? device_->environment() : cache::Fields();
  std::set<std::string_view> ops;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Claim>& claimed : claims_) ops.insert(claimed->kind.op);
  std::string names;
  for (const std::string_view op : ops) names.append(names.empty() ? "" : " ").append(op);
  fields.push_back({"claimed ops", names});
  return fields;
}

}  // namespace weft::kernels
