// The batching pass: a graph for one example becomes a graph for a whole batch, node by node.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tracer/ir/graph.h"

namespace weft::autograd {

struct Batching {
  std::int64_t size = 0;
  // For each input and output, where its batch dimension stands; none if all examples share it.
  std::vector<std::optional<std::int64_t>> input_dims;
  std::vector<std::optional<std::int64_t>> output_dims;
  // For each input: if it is the offset of a random draw, whether each example gets numbers of its
  // own, which follow those of the example before.
  std::vector<bool> draws_apart;
};

// A composite without attributes that does what `graph` does to each example, and has the same
// derivatives. What no batch dimension reaches is computed once. Throws Error if an output without
// a batch dimension needs one. Cached, and thread-safe.
ir::OpRef batched_op(const ir::Graph& graph, const Batching& batching);

}  // namespace weft::autograd
