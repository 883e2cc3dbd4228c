// Writes a backward graph by visiting a forward graph's nodes from last to first.
#pragma once

#include <span>
#include <vector>

#include "tracer/ir/builder.h"

namespace weft::autograd {

// By value of `graph`: whether a gradient can flow from it to an input that needs one.
std::vector<bool> find_active_values(const ir::Graph& graph, std::span<const bool> needs_gradient);

class ReverseSweep {
 public:
  // Each node of `forward` has a rule. Both arguments outlive the sweep.
  ReverseSweep(const ir::Graph& forward, const std::vector<bool>& active);

  const ir::Graph& forward() const { return forward_; }
  ir::Builder& builder() { return builder_; }
  bool is_active(ir::ValueId value) const { return active_[value]; }

  // Adds an input to the backward graph that holds this forward value, or its gradient.
  void take_value(ir::ValueId value);
  void take_gradient(ir::ValueId value);
  // The forward values taken so far, in order.
  const std::vector<ir::ValueId>& taken() const { return taken_; }

  // Applies the rules.
  void run();

  // A forward value, in the backward graph. An element-wise result or a view is computed again
  // from its operands: it fuses into its consumer, where saving it would cost a trip through
  // memory, and in a jitted step it merges with the original. Anything else is taken.
  ir::Value recall(ir::ValueId value);
  // Null when there is none so far.
  ir::Value gradient(ir::ValueId value) const { return gradients_[value]; }
  void accumulate(ir::ValueId value, ir::Value gradient);

  // The backward graph.
  ir::Graph finish(std::span<const ir::Value> outputs) &&;

 private:
  bool is_recomputed(ir::ValueId value) const;

  const ir::Graph& forward_;
  const std::vector<bool>& active_;
  ir::Builder builder_;
  // Both by forward value.
  std::vector<ir::Value> recalled_;
  std::vector<ir::Value> gradients_;
  std::vector<ir::ValueId> taken_;
};

}  // namespace weft::autograd
