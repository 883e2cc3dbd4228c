// A captured graph as a skeleton: its nodes without their sizes, which an op made from it takes as
// an attribute. Graphs that differ only in their sizes then give the same op.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "tracer/ir/builder.h"
#include "tracer/ir/graph_hash.h"

namespace weft::autograd {

struct TransformedCall {
  ir::OpRef op;
  ir::Attributes attributes;
};

// It gets the skeleton, the op's builder and inputs, and the sizes.
using SkeletonDefinition = std::function<std::vector<ir::Value>(
    const ir::Graph&, ir::Builder&, std::span<const ir::Value>, std::span<const ir::Size>)>;

// `key` stands for all that `definition` holds. The op's sizes are `sizes`, and then those of the
// graph's attributes. Cached, and thread-safe.
TransformedCall skeleton_call(std::string_view name, const ir::Graph& graph, ir::Key& key,
                              std::vector<std::int64_t> sizes,
                              const SkeletonDefinition& definition);

// Appends the skeleton's nodes, with `sizes` in their attributes, and returns its outputs.
std::vector<ir::Value> inline_skeleton(const ir::Graph& skeleton, ir::Builder& builder,
                                       std::span<const ir::Value> inputs,
                                       std::span<const ir::Size> sizes);

}  // namespace weft::autograd
