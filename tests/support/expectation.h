// What a correct executor may compute for a graph.
//
// A fixed tolerance cannot judge a random graph: subtraction magnifies a rounding error, and a
// comparison turns it into another value altogether. So a bound is carried through the graph for
// each element. Arithmetic that IEEE 754 defines, on exact operands, must be exact, down to the
// sign of a zero. Only elementary functions and the order of sums bring error in.
#pragma once

#include <span>
#include <vector>

#include "jit/reference/array.h"
#include "tracer/ir/graph.h"

namespace weft::test {

struct Expectation {
  // The interpreter's result.
  reference::Array value;
  // How far from it each element may be: infinite where nothing can be said. For an integer, an
  // infinity or a NaN, it is 0 or infinite.
  reference::Reals tolerance;
};

// One for each value of the graph. Where `sizes_vary`, the program serves longer scatters too, and
// may sum as those do.
std::vector<Expectation> expectations(const ir::Graph& graph,
                                      std::span<const reference::Array> inputs,
                                      bool sizes_vary = false);

}  // namespace weft::test
