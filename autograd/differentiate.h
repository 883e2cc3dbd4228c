// Derivatives and their caches: an op, at given types, becomes a forward op that also returns
// residuals, and a backward op. The forward op is the op itself unless it needs residuals. The
// others are made from templates, and named by the hash of those, so they are the same ops at every
// size and can be recorded, expanded or differentiated again.
//
// How an engine uses it:
//
//  1. To record an op of which some input needs a gradient, look up `d = differentiate(...)` and
//     apply `d.forward()`, with the attributes of `d.forward_call()`, to the same inputs in its
//     place. The first `d.result_count()` outputs are the op's own; the rest are residuals. Output
//     i requires a gradient when `d.differentiable(i)`, and then its edge is (this tape node, i).
//     That goes for residuals too.
//  2. The tape node keeps `d`, an edge for each input, and the values that `d.saved()` names.
//  3. Going backward, call `b = d.backward(has_gradient)` and apply `*b.op`, with the attributes
//     `d.sizes()`, to the saved values, in order, followed by the gradients that are present, in
//     order. Its output j is the gradient of input `b.inputs[j]`, with that input's type. An input
//     that is not listed gets none.
//  4. For higher derivatives, record step 3 as in step 1. A saved input then has that input's edge,
//     and a saved differentiable output i has the edge (this tape node, i). That is how a gradient
//     comes to reach a residual.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "autograd/derivation.h"
#include "tracer/ir/result_types.h"

namespace weft::autograd {

struct Backward {
  // Null when no gradient reaches any input.
  ir::OpRef op;
  // For each output of `op`, the input of the forward op whose gradient it is. Ascending.
  std::vector<std::size_t> inputs;
};

class DerivativeTemplate;

// Thread-safe.
class Derivative {
 public:
  Derivative(const ir::Op& op, const ir::Attributes& attributes,
             std::span<const ir::TensorType> inputs, std::span<const bool> needs_gradient);

  // The differentiated op's name, without a hash: "sum", or "sum_backward".
  std::string_view op_type_name() const;

  const ir::Op& forward() const;
  const std::shared_ptr<const ir::InferredCall>& forward_call() const { return forward_call_; }
  // The types of the forward op's outputs, residuals included.
  const std::vector<ir::TensorType>& output_types() const { return forward_call_->results; }
  std::size_t result_count() const;
  // Whether a gradient can flow from this output of the forward op to an input that needs one.
  bool differentiable(std::size_t output) const;

  // Enough for any set of outputs to have gradients, since the forward op runs before that is
  // known.
  const std::vector<Saved>& saved() const;

  // `has_gradient` has an entry for each output of the forward op, true only for differentiable
  // ones. Built on first use.
  const Backward& backward(std::span<const bool> has_gradient) const;
  // The attributes of every backward op.
  const ir::Attributes& sizes() const { return sizes_; }

  // Roughly what it holds on the heap, apart from its template.
  std::size_t bytes() const;

 private:
  std::shared_ptr<const DerivativeTemplate> template_;
  ir::Attributes sizes_;
  std::shared_ptr<const ir::InferredCall> forward_call_;
};

using DerivativeRef = std::shared_ptr<const Derivative>;

// The derivative of `op`, a primitive or a composite. Only floating-point inputs may need
// gradients. Throws Error when the op refuses its operands. The last few thousand are cached.
// Thread-safe.
DerivativeRef differentiate(const ir::Op& op, const ir::Attributes& attributes,
                            std::span<const ir::TensorType> inputs,
                            std::span<const bool> needs_gradient);

// Calls of differentiate() since the process began. A miss is one that had no template.
struct CacheCounts {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
};
CacheCounts derivative_cache_counts();

}  // namespace weft::autograd
