// Lowers Check nodes to dataflow, so that a program needs no branch to stop at a failed one.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/types/number.h"
#include "tracer/ir/graph.h"

namespace weft::ir {

// (next, previous) -> next, or `previous` if a check before this node has failed. A tensor that is
// changed in place gets its new value through it, so that nothing after a bad label takes effect.
const Op& commit_op();

struct LoweredCheck {
  std::string message;
  // That of the program's result which holds a value that failed the check, if it has one.
  std::optional<DType> culprit_type;
  // Its place among the results that follow the status.
  std::size_t culprit_index = 0;

  // The message, with `culprit` in place of its "{}", or its failure_text() for a last "{text}".
  std::string describe(Number culprit) const;
};

struct CheckedGraph {
  Graph graph;
  // In order. When there is none, `graph` has the outputs that it had.
  std::vector<LoweredCheck> checks;
};

// `graph` holds primitives and commits, and the result holds only primitives other than Check.
// The checks that are marked in `settled`, by their order, are known to pass and are dropped. Any
// others add outputs: an int32 status, which is 0, or 1 + the index of the first that failed, and
// then their culprits.
CheckedGraph lower_checks(Graph graph, const std::vector<bool>& settled = {});

}  // namespace weft::ir
