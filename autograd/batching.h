// The batching pass: a graph for one example becomes a graph for a whole batch, node by node.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "autograd/skeleton.h"
#include "tracer/ir/graph.h"

namespace weft::autograd {

struct Batching {
  // For each input and output, where its batch dimension stands; none if all examples share it.
  // At least one input has one.
  std::vector<std::optional<std::int64_t>> input_dims;
  std::vector<std::optional<std::int64_t>> output_dims;
  // For each input: if it is the offset of a random draw, whether each example gets numbers of its
  // own, which follow those of the example before.
  std::vector<bool> draws_apart;
};

// A call that does what `graph` does to each example, and has the same derivatives. What no batch
// dimension reaches is computed once. Graphs that differ only in their sizes give the same op,
// whatever the size of the batch. Applying it throws Error if an output without a batch dimension
// needs one. Cached, and thread-safe.
TransformedCall batched_call(const ir::Graph& graph, const Batching& batching);

// The graph that does so, for a batch of `size`.
ir::Graph batched_graph(const ir::Graph& graph, const Batching& batching, ir::Size size);

}  // namespace weft::autograd
