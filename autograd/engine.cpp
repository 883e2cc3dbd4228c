#include "autograd/engine.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tracer/recording/trace.h"

namespace weft::autograd {
namespace {

constexpr std::size_t kNoTask = std::numeric_limits<std::size_t>::max();

}  // namespace

void AutogradEngine::backward(std::span<const Edge> roots, const Seed& seed,
                              const Options& options) {
  AutogradEngine(roots, options).run(seed);
}

std::vector<Variable> AutogradEngine::gradients(std::span<const Edge> roots, const Seed& seed,
                                                std::span<const Edge> targets,
                                                const Options& options) {
  AutogradEngine engine(roots, options);
  engine.aim_at(targets);
  engine.run(seed);
  return std::move(engine.results_);
}

AutogradEngine::AutogradEngine(std::span<const Edge> roots, const Options& options)
    : roots_(roots), options_(options) {
  for (const Edge& root : roots) task_of(root.node);
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    const Node& node = *tasks_[i].node;
    if (!jitted_in_) jitted_in_ = node.jitted_in;
    tasks_[i].first_next = next_tasks_.size();
    for (const Edge& edge : node.next()) {
      next_tasks_.push_back(edge ? task_of(edge.node) : kNoTask);
      if (edge) ++tasks_[next_tasks_.back()].waits_for;
    }
  }
  sort_tasks();
}

std::size_t AutogradEngine::task_of(const std::shared_ptr<Node>& node) {
  const auto [entry, added] = task_index_.try_emplace(node.get(), tasks_.size());
  if (added) tasks_.push_back({node});
  return entry->second;
}

std::span<const std::size_t> AutogradEngine::next_of(const Task& task) const {
  return std::span(next_tasks_).subspan(task.first_next, task.node->next().size());
}

bool AutogradEngine::wants(std::size_t task) const {
  return task != kNoTask && (tasks_[task].runs || !tasks_[task].targets.empty());
}

// First ready, first run: a weight's gradient is stored soon after it is computed.
void AutogradEngine::sort_tasks() {
  order_.reserve(tasks_.size());
  for (std::size_t i = 0; i < tasks_.size(); ++i) {
    if (tasks_[i].waits_for == 0) order_.push_back(i);
  }
  for (std::size_t at = 0; at < order_.size(); ++at) {
    for (const std::size_t next : next_of(tasks_[order_[at]])) {
      if (next != kNoTask && --tasks_[next].waits_for == 0) order_.push_back(next);
    }
  }
}

void AutogradEngine::aim_at(std::span<const Edge> targets) {
  targets_ = targets;
  results_.resize(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const auto found = task_index_.find(targets[i].node.get());
    if (found != task_index_.end()) tasks_[found->second].targets.push_back(i);
  }
  for (auto index = order_.rbegin(); index != order_.rend(); ++index) {
    Task& task = tasks_[*index];
    task.runs = std::ranges::any_of(next_of(task), [&](std::size_t next) { return wants(next); });
  }
}

// In the order of their addresses, so that two passes cannot wait for each other.
std::vector<std::unique_lock<Claim>> AutogradEngine::claim_leaves() const {
  std::vector<Claim*> claims;
  for (const Task& task : tasks_) {
    if (Claim* claim = task.runs ? task.node->claim() : nullptr) claims.push_back(claim);
  }
  std::ranges::sort(claims);
  std::vector<std::unique_lock<Claim>> held;
  held.reserve(claims.size());
  for (Claim* claim : claims) held.emplace_back(*claim);
  return held;
}

void AutogradEngine::run(const Seed& seed) {
  const auto pass = [&] {
    for (std::size_t i = 0; i < roots_.size(); ++i) {
      sum_of(tasks_[task_of(roots_[i].node)], roots_[i].output).add(seed(i));
    }
    for (const std::size_t index : order_) run_task(tasks_[index]);
  };
  trace::Trace& trace = trace::Trace::current();
  // As one statement, so that a lack of memory never leaves only some of the gradients added.
  if (trace.open()) return trace.batch(pass);
  if (!jitted_in_ || !jit_enabled()) return pass();
  // The gradients are pending until the program has run, and no other thread could add to them.
  const auto held = claim_leaves();
  trace.call(jitted_in_->backward_function(), [&] { trace.batch(pass); });
}

void AutogradEngine::run_task(Task& task) {
  Node& node = *task.node;
  ShortVector<GradientSum> sums = std::move(task.sums);
  std::vector<Variable> incoming;
  const bool reached = !sums.empty();
  if (reached && (task.runs || !task.targets.empty())) {
    incoming.reserve(sums.size());
    for (GradientSum& sum : sums) incoming.push_back(sum.take());
    call_hooks(node, incoming);
    for (const std::size_t i : task.targets) results_[i] = incoming[(*targets_)[i].output];
  }
  if (!task.runs) return;

  const std::span<const std::size_t> next = next_of(task);
  if (const SlicePlace* place = node.slice(); place != nullptr && reached) {
    if (options_.inspect) options_.inspect(node, incoming);
    if (wants(next[0]))
      sum_of(tasks_[next[0]], node.next()[0].output).add(*place, std::move(incoming[0]));
  } else if (reached) {
    wanted_.clear();
    for (const std::size_t other : next) wanted_.push_back(wants(other));
    std::vector<Variable> outgoing =
        node.backward({task.node, std::move(incoming), wanted_, options_.create_graph});
    if (options_.inspect) options_.inspect(node, outgoing);
    for (std::size_t i = 0; i < outgoing.size(); ++i) {
      if (!outgoing[i] || !wanted_[i]) continue;
      sum_of(tasks_[next[i]], node.next()[i].output).add(std::move(outgoing[i]));
    }
  }
  if (!options_.retain_graph) {
    node.release();
    if (node.jitted_in) node.jitted_in = nullptr;
  }
}

void AutogradEngine::call_hooks(const Node& node, std::vector<Variable>& gradients) const {
  if (node.hooks.empty()) return;
  // A copy, since a hook may add or remove hooks.
  std::vector<std::shared_ptr<Hook>> hooks = node.hooks;
  std::ranges::stable_partition(hooks, [](const auto& hook) { return !hook->stores; });
  for (const std::shared_ptr<Hook>& hook : hooks) {
    Variable& gradient = gradients[hook->output];
    if (gradient && !(hook->stores && targets_)) gradient = hook->call(std::move(gradient));
  }
}

GradientSum& AutogradEngine::sum_of(Task& task, std::size_t output) {
  task.sums.resize(task.node->output_count());
  return task.sums[output];
}

}  // namespace weft::autograd
