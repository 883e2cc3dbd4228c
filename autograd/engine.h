// The backward pass: walks the tape and applies each node's backward op.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "autograd/gradient_sum.h"
#include "autograd/tape.h"

namespace weft::autograd {

// One backward pass. Its ops go to the thread's trace like any others: under `jit` they are
// recorded, and outside it they run at once, unless a jitted function recorded some of the nodes.
// Then the whole pass is one program, which that function keeps.
//
// The order of work depends only on the tape's structure, so equal tapes give equal traces.
class AutogradEngine {
 public:
  struct Options {
    bool retain_graph = false;
    bool create_graph = false;
    // Shown the gradients that each node gives.
    std::function<void(const Node&, std::span<const Variable>)> inspect = nullptr;
  };

  // Gives the gradient with which the pass starts at root `i`.
  using Seed = std::function<Variable(std::size_t i)>;

  // Runs every node that `roots` lead to; those of leaves store their gradients.
  static void backward(std::span<const Edge> roots, const Seed& seed, const Options& options);

  // Runs only the nodes between `roots` and `targets`, and returns the gradient that reaches each
  // target, if any does.
  static std::vector<Variable> gradients(std::span<const Edge> roots, const Seed& seed,
                                         std::span<const Edge> targets, const Options& options);

 private:
  struct Task {
    std::shared_ptr<Node> node;
    std::size_t first_next = 0;  // Where the tasks of its next edges start in next_tasks_.
    std::size_t waits_for = 0;
    bool runs = true;
    std::vector<std::size_t> targets = {};
    ShortVector<GradientSum> sums = {};  // For each output, once any has a gradient.
  };

  AutogradEngine(std::span<const Edge> roots, const Options& options);

  std::size_t task_of(const std::shared_ptr<Node>& node);
  // One for each of its node's next edges.
  std::span<const std::size_t> next_of(const Task& task) const;
  // Whether there is such a task, and it has a use for gradients.
  bool wants(std::size_t task) const;
  void sort_tasks();
  void aim_at(std::span<const Edge> targets);
  std::vector<std::unique_lock<Claim>> claim_leaves() const;
  void run(const Seed& seed);
  void run_task(Task& task);
  void call_hooks(const Node& node, std::vector<Variable>& gradients) const;
  static GradientSum& sum_of(Task& task, std::size_t output);

  std::span<const Edge> roots_;
  const Options& options_;
  std::vector<Task> tasks_;
  std::unordered_map<const Node*, std::size_t> task_index_;
  std::vector<std::size_t> next_tasks_;
  std::vector<std::size_t> order_;
  std::shared_ptr<trace::Function> jitted_in_;
  std::optional<std::span<const Edge>> targets_;
  std::vector<Variable> results_;
  std::vector<bool> wanted_;
};

}  // namespace weft::autograd
