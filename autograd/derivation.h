// The differentiating pass: from one call, a forward graph with residuals, and backward graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tracer/ir/graph.h"

namespace weft::autograd {

// A value that the backward op needs: an input or an output of the forward op.
struct Saved {
  enum class Kind : std::uint8_t { Input, Output };
  Kind kind;
  std::size_t index;
};

class Derivation {
 public:
  struct BackwardGraph {
    // Takes the saved values and then the gradients that are present.
    ir::Graph graph;
    // For each of its outputs, the forward graph's input whose gradient it is. Ascending.
    std::vector<std::size_t> inputs;
  };

  Derivation(const ir::Op& op, const ir::Attributes& attributes, std::span<const ir::Type> inputs,
             std::span<const bool> needs_gradient);

  // Its outputs are the op's results, and then the residuals.
  ir::Graph forward() const;
  std::size_t result_count() const { return graph_.outputs().size(); }
  // For each of those outputs, whether a gradient can flow from it to an input that needs one.
  std::vector<bool> differentiable() const;
  // Enough for any set of outputs to have gradients.
  const std::vector<Saved>& saved() const { return saved_; }

  BackwardGraph backward(const std::vector<bool>& has_gradient) const;

 private:
  void choose_saved_values();

  ir::Graph graph_;                   // The op, expanded until each node has a rule.
  std::vector<bool> active_;          // By value: whether it depends on an input that needs one.
  std::vector<ir::ValueId> outputs_;  // The results, then the residuals.
  std::vector<Saved> saved_;
};

}  // namespace weft::autograd
