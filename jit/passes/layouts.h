#pragma once

#include <vector>

#include "jit/plan/backend.h"
#include "runtime/types/layout.h"
#include "tracer/ir/executor.h"

namespace weft::compiler {

// A graph with the layout that each value has if it is ever stored.
struct LaidOutGraph {
  ir::Graph graph;
  std::vector<Layout> layouts;
};

// Stores convolution operands channels-last and carries that layout through the ops between them,
// so that no transposing kernel separates two convolutions. A value that nothing upstream has an
// opinion on, such as a matmul's result, takes the layout that its consumers want.
//
// Every library operand and every output of the result is a WithLayout node of its own, which
// costs nothing unless the bytes have to move. An update's output is two of them, so that the new
// value can be stored apart before it overwrites the old. The tensor that a scatter writes into is
// one as well: the copy that it works on.
//
// Where the back end has a call that gives a float32 product of half operands, each operand is
// instead a conversion of such a node. That is never computed.
LaidOutGraph assign_layouts(const ir::Graph& graph, const ir::Signature& signature,
                            Backend& backend);

// Whether a matrix, or each of a batch, is stored column-major.
bool is_transposed_matrix(const Shape& shape, const Layout& layout);

}  // namespace weft::compiler
