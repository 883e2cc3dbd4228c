// Derivative rules: from the gradients of a node's outputs to those of its inputs. Every primitive
// on the reals has one, but for the collectives and users' kernels. A composite has one only where
// its definition would give a worse result.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "autograd/reverse_sweep.h"
#include "tracer/ir/expand.h"
#include "tracer/ops/common/math.h"

namespace weft::autograd {

// One node of the forward graph, as its rule sees it. Values belong to the backward graph.
class Step {
 public:
  Step(ReverseSweep& sweep, const ir::Node& node) : sweep_(sweep), node_(node) {}

  const ir::Node& node() const { return node_; }
  // That of the backward graph.
  ir::Builder& builder() const { return sweep_.builder(); }
  ir::Graph definition() const { return definition_of(sweep_.forward(), node_); }
  template <typename T>
  decltype(auto) get(std::string_view attribute) const {
    return node_.attribute<T>(attribute);
  }
  const ir::Type& input_type(std::size_t i) const { return sweep_.forward().type(node_.inputs[i]); }
  // The node that gives an input, apart from a broadcast, which in a template may turn out to do
  // nothing. Null for an input of the forward graph.
  const ir::Node* producer(std::size_t i) const {
    const ir::Node* node = sweep_.forward().producer(node_.inputs[i]);
    const bool broadcasts = node != nullptr && node->is(ir::Primitive::Broadcast);
    return broadcasts ? sweep_.forward().producer(node->inputs[0]) : node;
  }

  // Asking for a value is what makes the forward pass save it, so ask only when it is needed.
  ir::Value input(std::size_t i) const { return sweep_.recall(node_.inputs[i]); }
  ir::Value output(std::size_t i = 0) const { return sweep_.recall(node_.outputs[i]); }
  // Null for an output without one. Some output has one.
  ir::Value gradient(std::size_t output = 0) const {
    return sweep_.gradient(node_.outputs[output]);
  }

  bool needs(std::size_t input) const { return sweep_.is_active(node_.inputs[input]); }
  // Adds `compute()` to the input's gradient, if it needs one.
  template <typename Compute>
  void give(std::size_t input, const Compute& compute) const {
    if (needs(input)) sweep_.accumulate(node_.inputs[input], compute());
  }

 private:
  ReverseSweep& sweep_;
  const ir::Node& node_;
};

using Rule = void (*)(const Step&);

struct OpRule {
  const ir::Op* op;
  Rule rule;
};

// Null if `op` is not among them.
inline Rule find_rule(std::span<const OpRule> rules, const ir::Op& op) {
  for (const OpRule& entry : rules) {
    if (entry.op == &op) return entry.rule;
  }
  return nullptr;
}

// The rule of every primitive.
void primitive_rule(const Step& step);
// Its part for gathers, scatters, scans and products.
void indexed_rule(const Step& step, ir::Primitive primitive);

// Its part for a Loop of a graph that has been through with_loop_residuals().
void loop_rule(const Step& step);
// The same graph, but each loop also stacks what its backward loop will need from each step.
ir::Graph with_loop_residuals(ir::Graph graph, std::span<const bool> needs_gradient);

// Null for a composite whose derivative is not written out.
Rule composite_rule(const ir::Op& op);
// Its part for the maths functions of one tensor.
Rule function_rule(const ir::Op& op);
// And for factorisations of matrices, and what follows from those.
Rule linalg_rule(const ir::Op& op);

inline bool has_composite_rule(const ir::Op& op) { return composite_rule(op) != nullptr; }

// Whether the op is differentiated through its definition only once its sizes are known.
bool is_transposed_late(const ir::Op& op);
// The rule of such an op.
void late_transposition_rule(const Step& step);

}  // namespace weft::autograd
