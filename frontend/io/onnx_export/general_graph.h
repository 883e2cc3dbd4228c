// Makes one graph with symbolic sizes from the traces of a function.
#pragma once

#include <weft/tensor.h>

#include <memory>
#include <vector>

#include "frontend/io/onnx_export/traces.h"
#include "tracer/ir/graph.h"
#include "tracer/ir/sizes/symbols.h"

namespace weft::io::exporting {

struct GeneralGraph {
  // One for each dynamic size.
  std::unique_ptr<ir::Symbols> symbols;
  // It takes the function's inputs, and then `weights`. The captured numbers are its constants.
  ir::Graph graph;
  std::vector<trace::ArrayRef> weights;
};

// Throws if a size, a number or a tensor differs among the traces by no formula that can be found.
GeneralGraph generalize_traces(const Traces& traces, std::size_t input_count);

// Ops that were defined for the first trace's sizes may have assumed something about those. Throws
// if that is false of another trace's.
void check_guards(const ir::Symbols& symbols, const Traces& traces);

}  // namespace weft::io::exporting
