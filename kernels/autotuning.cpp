#include "kernels/autotuning.h"

#include <weft/error.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/trial.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/progress.h"
#include "runtime/cache/slot.h"

namespace weft::kernels {
namespace {

// A cost model is seldom further off than this, so a candidate that it puts further behind the best
// is not worth timing.
constexpr double kModelError = 1.3;
// A nondeterministic candidate's cost and time count this many times over.
constexpr double kNondeterminismPenalty = 1.1;

constexpr const char* kNoAlgorithm = "none";

double penalty_of(const Candidate& candidate) {
  return candidate.deterministic ? 1 : kNondeterminismPenalty;
}

double cost_of(const Candidate& candidate) { return candidate.cost * penalty_of(candidate); }

std::vector<Candidate> by_cost(std::vector<Candidate> candidates) {
  std::ranges::stable_sort(candidates, {}, cost_of);
  return candidates;
}

CallRef plan_named(const std::vector<Candidate>& candidates, const std::string& name) {
  const auto found = std::ranges::find(candidates, name, &Candidate::name);
  return found == candidates.end() ? nullptr : found->plan();
}

struct Choice {
  CallRef call;
  std::string name;
  bool lasting = true;  // False when another process may choose better.
};

// The search for one problem's call.
class Search {
 public:
  Search(const CallKind& kind, const Problem& problem, TuningDevice& device)
      : kind_(kind),
        problem_(problem),
        device_(device),
        label_(kind.describe(problem)),
        candidates_(by_cost(kind.candidates(problem, /*tune=*/true))) {}

  Choice run() {
    for (auto next = candidates_.cbegin(); next != candidates_.cend();) {
      std::vector<Finalist> finalists = plan_finalists(next);
      if (finalists.empty()) break;
      try {
        if (finalists.size() > 1) sort_by_time(finalists);
        for (; !finalists.empty(); finalists.erase(finalists.begin())) {
          if (passes(finalists.front())) return choice_of(finalists.front());
        }
      } catch (const OutOfMemoryError&) {
        lasting_ = false;  // The next process may have the memory to try them.
        return choice_of(finalists.front());
      }
    }
    return {.lasting = lasting_};
  }

 private:
  struct Finalist {
    const Candidate* candidate;
    CallRef call;
    double seconds = 0;
  };

  Choice choice_of(const Finalist& finalist) const {
    return {finalist.call, finalist.candidate->name, lasting_};
  }

  // The cheapest candidate from `next` on that takes the problem, and those that are close to it.
  std::vector<Finalist> plan_finalists(std::vector<Candidate>::const_iterator& next) const {
    std::vector<Finalist> finalists;
    for (; next != candidates_.cend(); ++next) {
      if (!finalists.empty() && cost_of(*next) > kModelError * cost_of(*finalists[0].candidate)) {
        break;
      }
      if (const CallRef call = next->plan()) finalists.push_back({&*next, call});
    }
    return finalists;
  }

  // The problem that the finalists are tried on, and their calls for it: a sample, if all take
  // that.
  std::pair<Problem, std::vector<CallRef>> stand_ins(std::span<const Finalist> finalists,
                                                     Purpose purpose) const {
    std::vector<CallRef> calls(finalists.size());
    if (const auto sample = kind_.sample ? kind_.sample(problem_, purpose) : std::nullopt) {
      const std::vector<Candidate> offered = kind_.candidates(*sample, /*tune=*/true);
      std::ranges::transform(finalists, calls.begin(), [&](const Finalist& finalist) {
        return plan_named(offered, finalist.candidate->name);
      });
      if (std::ranges::count(calls, nullptr) == 0) return {*sample, calls};
    }
    std::ranges::transform(finalists, calls.begin(), &Finalist::call);
    return {problem_, calls};
  }

  void sort_by_time(std::vector<Finalist>& finalists) const {
    const auto [tried, calls] = stand_ins(finalists, Purpose::Timing);
    if (kind_.max_timing_bytes && timing_bytes(tried, calls) > kind_.max_timing_bytes(tried))
      return;
    const std::vector<double> seconds = time_calls(tried, calls, device_, kind_.shape_trial);
    if (seconds.empty()) return;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      log_debug(format_text("{}: {} takes {:.4f} ms", label_, calls[i]->name(), 1e3 * seconds[i]));
      const Candidate& candidate = *finalists[i].candidate;
      finalists[i].seconds = seconds[i] * candidate.handicap * penalty_of(candidate);
    }
    finalists.front().seconds *= 1 - device_.noise();
    std::ranges::stable_sort(finalists, {}, &Finalist::seconds);
  }

  // Empty if the kind has nothing to trust.
  std::vector<Expectation> expectations(const Problem& tried) const {
    if (kind_.expectations)
      return kind_.expectations(tried, trial_operands(tried, kind_.shape_trial));
    const auto trusted = std::ranges::find_if(candidates_, &Candidate::trusted);
    if (trusted == candidates_.end()) return {};
    const CallRef call = plan_named(kind_.candidates(tried, /*tune=*/true), trusted->name);
    return call ? observe(tried, *call, device_, kind_.shape_trial) : std::vector<Expectation>();
  }

  bool passes(const Finalist& finalist) {
    if (finalist.candidate->trusted) return true;
    const auto [tried, calls] = stand_ins({&finalist, 1}, Purpose::Checking);
    const Verdict verdict =
        check(tried, *calls.front(), expectations(tried), device_, kind_.shape_trial);
    if (!verdict.ran) lasting_ = false;
    if (!verdict.fault.empty()) {
      log_warning(format_text("{} gives a wrong result for {}, and is not used for it: {}",
                              finalist.call->name(), label_, verdict.fault));
    }
    return verdict.ran && verdict.fault.empty();
  }

  const CallKind& kind_;
  const Problem& problem_;
  TuningDevice& device_;
  std::string label_;
  std::vector<Candidate> candidates_;
  bool lasting_ = true;
};

}  // namespace

CallRef cheapest(const CallKind& kind, const Problem& problem) {
  for (const Candidate& candidate : by_cost(kind.candidates(problem, /*tune=*/false))) {
    if (CallRef call = candidate.plan()) return call;
  }
  return nullptr;
}

CallRef autotune(const CallKind& kind, const Problem& problem, TuningDevice& device) {
  cache::Slot slot(cache::Kind::Tuning, {{"problem", kind.describe(problem)}},
                   device.environment());
  if (const std::optional<cache::Entry> entry = slot.find()) {
    if (value_of(entry->texts, "algorithm") == kNoAlgorithm) return nullptr;
    const std::string& name = entry->data;
    const std::vector<Candidate> offered =
        kind.recall ? kind.recall(problem, name) : kind.candidates(problem, /*tune=*/true);
    if (CallRef call = plan_named(offered, name)) return call;
    slot.reject("its algorithm is no longer offered");
  }
  Progress::report("choosing algorithms");
  const Choice choice = Search(kind, problem, device).run();
  if (choice.lasting) {
    slot.store(choice.name, {{"algorithm", choice.call ? choice.call->name() : kNoAlgorithm}});
  }
  return choice.call;
}

}  // namespace weft::kernels
