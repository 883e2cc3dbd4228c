// The space that a node's loops run over.
#pragma once

#include <cstdint>
#include <vector>

#include "jit/fusion/aliasing.h"

namespace weft::compiler {

// Axes in memory order, outermost first. No extent is the constant 1.
struct Domain {
  ir::Extents extents;
  std::vector<bool> reduced;

  bool reduces() const;
  // The same without the reduced axes.
  Domain kept() const;
  ir::Size points() const { return extents.numel(); }

  // For all sizes.
  friend bool operator==(const Domain& a, const Domain& b) {
    return a.reduced == b.reduced && same(a.extents, b.extents);
  }
};

// The logical form: an element-wise node runs over its result, a reduction over its operand, and a
// Fold over its result and then the windows that may cover each element.
struct Iteration {
  ir::Extents shape;
  Dims reduced;
  Layout layout;

  // The dimension behind each axis of domain().
  Dims axis_dims() const;
  Domain domain() const;
};

// Whether the node only changes where its first operand is read.
bool is_view(const ir::Node& node);
bool is_reduction(const ir::Node& node);

// Whether a reduction is short enough to be written out as one element-wise expression.
bool is_unrolled(const LaidOutGraph& laid_out, const ir::Node& node);

// The terms that a reduction or Fold sums.
Iteration terms_of(const LaidOutGraph& laid_out, const ir::Node& node);

// Whether the node stores only the elements that it changes.
bool writes_in_part(const Aliases& aliases, const ir::Node& node);

// The loops that compute and store `value`. A partial write runs over what it writes; an ordered
// primitive counts its dimension as reduced, and has it outermost.
Iteration iteration_of(const LaidOutGraph& laid_out, const Aliases& aliases, ir::ValueId value);

}  // namespace weft::compiler
