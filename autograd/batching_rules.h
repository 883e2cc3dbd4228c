// Batching rules: how one node is applied to a whole batch. Every primitive with operands has one,
// but for the collectives, and so has every composite with a derivative rule.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tracer/ir/builder.h"

namespace weft::autograd {

// A value of each example. If it is `mapped`, they lie along a first dimension that the examples
// themselves do not have. Otherwise they all share it.
struct Batched {
  ir::Value value;
  bool mapped = false;
};

struct BatchedNode {
  ir::Builder& builder;
  const ir::Graph& graph;  // For one example, as is its `node`.
  const ir::Node& node;
  std::span<const Batched> operands;
  ir::Size size;
  // For a Loop: Batching::draws_apart of its operands.
  std::vector<bool> draws_apart = {};
};

// Whether it draws random numbers within a composite that has a rule. Examples may share their
// draws or not, which only the primitive's rule knows.
bool needs_definition_to_batch(const ir::Node& node);

// The node's results, all mapped.
std::vector<ir::Value> apply_batching_rule(const BatchedNode& call);

// `x` as a mapped value, repeated if it is shared.
ir::Value for_each_example(const Batched& x, ir::Size size);
// `x` with its dimension `from` at `to`, and the others in their order.
ir::Value move_dim(ir::Value x, std::int64_t from, std::int64_t to);
// `shape` with a new dimension at `dim`.
ir::Extents with_size(ir::Extents shape, std::int64_t dim, ir::Size size);

}  // namespace weft::autograd
