// The differentiating pass and its cache: an op, at given types, becomes a forward op that also
// returns residuals and a backward op. Both are ordinary composites without attributes, named by
// the hash of their graphs, so either can be recorded, expanded or differentiated again.
//
// How an engine uses it:
//
//  1. To record an op of which some input needs a gradient, look up `d = differentiate(...)` and
//     apply `d.forward()` to the same inputs in its place. The first `d.result_count()` outputs are
//     the op's own; the rest are residuals. Output i requires a gradient when
//     `d.differentiable(i)`, and then its edge is (this tape node, i). That goes for residuals too.
//  2. The tape node keeps `d`, an edge for each input, and the values that `d.saved()` names.
//  3. Going backward, call `b = d.backward(has_gradient)` and apply `*b.op` to the saved values, in
//     order, followed by the gradients that are present, in order. Its output j is the gradient of
//     input `b.inputs[j]`, with that input's type. An input that is not listed gets none.
//  4. For higher derivatives, record step 3 as in step 1. A saved input then has that input's edge,
//     and a saved differentiable output i has the edge (this tape node, i). That is how a gradient
//     comes to reach a residual.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/fork.h"
#include "tracer/ir/graph.h"

namespace weft::autograd {

// A value that the backward op needs: an input or an output of the forward op.
struct Saved {
  enum class Kind : std::uint8_t { Input, Output };
  Kind kind;
  std::size_t index;
};

struct Backward {
  // Null when no gradient reaches any input.
  ir::OpRef op;
  // For each output of `op`, the input of the forward op whose gradient it is. Ascending.
  std::vector<std::size_t> inputs;
};

// Thread-safe.
class Derivative {
 public:
  Derivative(const ir::Op& op, const ir::Attributes& attributes, std::span<const ir::Type> inputs,
             std::span<const bool> needs_gradient);

  // The differentiated op's name, without a hash: "sum", or "sum_backward".
  std::string_view op_type_name() const { return op_type_name_; }

  const ir::Op& forward() const { return *forward_; }
  // The types of the forward op's outputs, residuals included.
  const std::vector<ir::Type>& output_types() const { return output_types_; }
  std::size_t result_count() const { return result_count_; }
  // Whether a gradient can flow from this output of the forward op to an input that needs one.
  bool differentiable(std::size_t output) const { return active_[outputs_[output]]; }

  // Enough for any set of outputs to have gradients, since the forward op runs before that is
  // known.
  const std::vector<Saved>& saved() const { return saved_; }

  // `has_gradient` has an entry for each output of the forward op, true only for differentiable
  // ones. Built on first use.
  const Backward& backward(std::span<const bool> has_gradient) const;

 private:
  struct CachedBackward {
    std::vector<bool> has_gradient;
    Backward backward;
  };

  void choose_saved_values();
  Backward build_backward(std::span<const bool> has_gradient) const;

  std::string_view op_type_name_;
  ir::Graph graph_;                   // The op, expanded until each node has a rule.
  std::vector<bool> active_;          // By value: whether it depends on an input that needs one.
  std::vector<ir::ValueId> outputs_;  // The results, then the residuals.
  std::size_t result_count_ = 0;
  std::vector<ir::Type> output_types_;
  std::vector<Saved> saved_;
  ir::OpRef forward_;

  mutable ForkSafeMutex mutex_;
  mutable std::list<CachedBackward> backwards_;
};

using DerivativeRef = std::shared_ptr<const Derivative>;

// The derivative of `op`, a primitive or a composite. Only floating-point inputs may need
// gradients. Throws Error when the op refuses its operands. The last few thousand are cached.
// Thread-safe.
DerivativeRef differentiate(const ir::Op& op, const ir::Attributes& attributes,
                            std::span<const ir::Type> inputs, std::span<const bool> needs_gradient);

// Calls of differentiate() since the process began.
struct CacheCounts {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
};
CacheCounts derivative_cache_counts();

}  // namespace weft::autograd
