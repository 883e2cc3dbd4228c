#include "jit/planning/waves.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace weft::compiler {
namespace {

std::vector<std::vector<std::size_t>> find_successors(const std::vector<Waves::Op>& ops) {
  struct Uses {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;  // Since it wrote.
  };
  std::map<loop::TensorId, Uses> uses;
  std::vector<std::vector<std::size_t>> successors(ops.size());
  for (std::size_t op = 0; op < ops.size(); ++op) {
    const auto follow = [&](std::optional<std::size_t> earlier) {
      if (earlier && *earlier != op) successors[*earlier].push_back(op);
    };
    for (const loop::TensorId tensor : ops[op].footprint.reads) {
      follow(uses[tensor].writer);
      uses[tensor].readers.push_back(op);
    }
    for (const loop::TensorId tensor : ops[op].footprint.writes) {
      const Uses before = std::exchange(uses[tensor], {.writer = op});
      follow(before.writer);
      std::ranges::for_each(before.readers, follow);
    }
  }
  return successors;
}

}  // namespace

Waves::Waves(const std::vector<Op>& ops) : successors_(find_successors(ops)), wave_(ops.size()) {
  for (std::size_t op = ops.size(); op-- > 0;) {
    bool may_wait = ops[op].may_wait;
    std::size_t wave = 0;
    for (const std::size_t successor : successors_[op]) {
      may_wait = may_wait && wave_[successor];
      wave = std::max(wave, wave_[successor].value_or(0) + 1);
    }
    if (!may_wait) continue;
    wave_[op] = wave;
    members_.resize(std::max(members_.size(), wave + 1));
    members_[wave].push_back(op);
  }
  for (std::vector<std::size_t>& members : members_) std::ranges::reverse(members);
}

std::vector<std::vector<std::size_t>> Waves::order(const std::vector<bool>& bundled) const {
  std::vector<std::size_t> place(wave_.size());
  std::iota(place.begin(), place.end(), 0);
  // Runs with the same place stay in the order of their insertion.
  std::multimap<std::size_t, std::vector<std::size_t>> runs;
  for (std::size_t op = 0; op < wave_.size(); ++op) {
    if (!wave_[op]) runs.insert({op, {op}});
  }
  const auto add_run = [&](std::vector<std::size_t> run) {
    std::size_t last = 0;
    for (const std::size_t op : run) last = std::max(last, place[op]);
    for (const std::size_t op : run) {
      for (const std::size_t later : successors_[op]) place[later] = std::max(place[later], last);
    }
    runs.emplace(last, std::move(run));
  };
  for (std::size_t wave = members_.size(); wave-- > 0;) {
    std::vector<std::size_t> bundle;
    for (const std::size_t op : members_[wave]) bundled[op] ? bundle.push_back(op) : add_run({op});
    if (!bundle.empty()) add_run(std::move(bundle));
  }

  std::vector<std::vector<std::size_t>> ordered;
  ordered.reserve(runs.size());
  for (auto& [at, run] : runs) ordered.push_back(std::move(run));
  return ordered;
}

}  // namespace weft::compiler
