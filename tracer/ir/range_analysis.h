// Interval arithmetic on a graph: what its integers can be, given bounds on its inputs.
#pragma once

#include <span>
#include <vector>

#include "runtime/types/value_range.h"
#include "tracer/ir/graph.h"

namespace weft::ir {

// A range for each value of `graph`, which holds only primitives. Those of reals say nothing. If it
// has symbols, `sizes` are constants that give their values.
std::vector<ValueRange> infer_ranges(const Graph& graph, std::span<const ValueRange> inputs,
                                     std::span<const Size> sizes = {});

// Whether those `ranges` prove that every Check node passes. If not, it may pass all the same.
bool checks_must_pass(const Graph& graph, std::span<const ValueRange> ranges,
                      std::span<const Size> sizes = {});

}  // namespace weft::ir
