// Weights that a program only reads are likely to be the same on its next run, as in inference. So
// is whatever follows from them alone: a cast, a scaled or a normalised copy.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "jit/passes/layouts.h"

namespace weft::compiler {

// For each input of a loop's body: whether it is the same at every step, and for every part of the
// loop's rows.
using InvariantInputs = std::vector<bool>;

class ConstantOperands {
 public:
  // In the body of a loop, the `invariant` inputs are sure to stay, and no others do.
  ConstantOperands(const LaidOutGraph& laid_out, const ir::Signature& signature,
                   const std::optional<InvariantInputs>& invariant);

  // Describes the operand that is `view` of `value`, stored in `layout`, if it is worth keeping:
  // no call computes it, its sizes are fixed, and it is no larger than what it is made of.
  std::optional<ConstantOperand> describe(ir::ValueId value, const Layout& layout,
                                          const View& view) const;

 private:
  // The values that `value` follows from, and itself. None if they are many, or one is a call's.
  std::optional<std::set<ir::ValueId>> ancestry_of(ir::ValueId value) const;

  const ir::Graph& graph_;
  const ir::Signature& signature_;
  bool is_body_;
  // Inputs that the program updates, or that a backward pass multiplies by, which means that they
  // are about to change.
  std::set<ir::ValueId> changing_;
};

}  // namespace weft::compiler
