// Translates the IR's nodes. A composite that ONNX has becomes that op, any other is replaced by
// its definition, and each primitive becomes one ONNX node or a few.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "frontend/io/onnx_export/graph_writer.h"
#include "tracer/ir/graph.h"

namespace weft::io::exporting {

// A node, and where its operands have been written.
struct NodeCall {
  GraphWriter& out;
  const ir::Graph& graph;
  const ir::Node& node;
  std::span<const Written> operands;

  const Written& operator[](std::size_t position) const { return operands[position]; }
  // Null for an optional operand that is not given.
  const Written* find(std::string_view input) const;
  template <typename T>
  decltype(auto) get(std::string_view attribute) const {
    return node.attribute<T>(attribute);
  }
  Integers list(std::string_view attribute) const { return get<Dims>(attribute).to_vector(); }

  const ir::Type& type(std::size_t output = 0) const { return graph.type(node.outputs[output]); }
  // The first result, from a tensor that has its whole shape, and its dtype or else `dtype`.
  Written result(std::string name) const { return {std::move(name), type(), type().shape}; }
  Written result(const std::string& name, DType dtype) const {
    return result(out.cast(name, dtype, type().dtype));
  }
};

// Gives the graph's outputs.
std::vector<Written> write_graph(GraphWriter& out, const ir::Graph& graph,
                                 std::span<const Written> inputs);

// The first result of a composite, if a standard op computes this call of it.
std::optional<Written> write_standard_op(const NodeCall& call);
Written write_elementwise(const NodeCall& call);
// Gather, the scatters, Slice, UpdateSlice, Unfold and Fold.
Written write_indexing(const NodeCall& call);

}  // namespace weft::io::exporting
