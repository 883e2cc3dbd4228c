// What each primitive computes, written as tracer/ir/primitives.h says it.
#pragma once

#include <span>
#include <vector>

#include "jit/reference/array.h"
#include "tracer/ir/graph.h"

namespace weft::reference {

// A primitive's node with the values of its inputs.
struct Call {
  const ir::Node& node;
  std::span<const Array* const> inputs;
  // The type of each of its results.
  ir::TensorType result;

  ir::Primitive primitive() const { return *node.op->primitive; }
  const Array& input(std::size_t position) const { return *inputs[position]; }
};

// The results of any primitive but Check, Loop and Custom.
std::vector<Array> evaluate(const Call& call);

// The outputs of a graph of any primitives but Check.
std::vector<Array> evaluate(const ir::Graph& graph, std::vector<Array> inputs);

// Its parts.
Array iota(const Call& call);
Array random_bits(const Call& call);
Array elementwise(const Call& call);
Array broadcast(const Call& call);
Array slice(const Call& call);
Array update_slice(const Call& call);
Array unfold(const Call& call);
Array fold(const Call& call);
Array reduce(const Call& call);
std::vector<Array> moments(const Call& call);
Array gather(const Call& call);
Array scatter(const Call& call);
Array scan(const Call& call);
Array matmul(const Call& call);
Array convolution(const Call& call);

}  // namespace weft::reference
