// Where a back end claims ops, and where each problem gets its call.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/call.h"
#include "kernels/call_kind.h"
#include "kernels/problem.h"
#include "kernels/tuning_device.h"
#include "runtime/base/fork.h"
#include "runtime/cache/entry.h"

namespace weft::kernels {

// One for each back end. Thread-safe.
class Planner {
 public:
  // With no device, nothing is tuned.
  explicit Planner(std::unique_ptr<TuningDevice> device = nullptr);

  // It takes the place of an earlier claim to the same op.
  void claim(CallKind kind);
  // Null unless the op is claimed. Valid as long as the planner.
  const CallKind* kind(std::string_view op) const;

  // Null if there is no way to compute the problem. Without `tune`, the cost model chooses among
  // the candidates; so it does when tuning is switched off, and when sizes vary. With it, see
  // autotune(). Plans are cached, and tuned ones apart, so that an eager op's bits do not depend on
  // what was jitted before.
  CallRef plan(const Problem& problem, bool tune);

  // The problem, for reports.
  std::string describe(const Problem& problem) const;

  // What plans depend on beside their problems: the device's environment, and the claimed ops.
  cache::Fields environment() const;

 private:
  struct Claim;

  Claim* find(std::string_view op) const;

  std::unique_ptr<TuningDevice> device_;
  mutable ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<Claim>> claims_;  // The oldest first.
};

}  // namespace weft::kernels
