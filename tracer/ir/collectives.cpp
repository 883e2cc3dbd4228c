#include "tracer/ir/collectives.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace weft::ir {

using Kind = dist::Collective::Kind;

dist::Collective collective_of(const Node& node, const Type& x) {
  dist::Collective collective{.kind = Kind::AllGather,
                              .dtype = x.dtype,
                              .count = x.shape.numel().pinned(),
                              .ranks = static_cast<int>(node.attribute<std::int64_t>("ranks"))};
  if (node.is(Primitive::AllReduce)) {
    collective.kind = Kind::AllReduce;
    collective.reduction = dist::parse_reduction(node.attribute<std::string>("reduction")).value();
  } else if (node.is(Primitive::BroadcastFrom)) {
    collective.kind = Kind::Broadcast;
    collective.root = static_cast<int>(node.attribute<std::int64_t>("root"));
  }
  return collective;
}

Value apply_collective(const dist::Collective& collective, Value x) {
  Builder& builder = x.builder();
  const std::int64_t ranks = collective.ranks;
  if (collective.kind == Kind::AllReduce) {
    return builder.apply(Primitive::AllReduce, {x, x}, {ranks, to_string(collective.reduction)});
  }
  if (collective.kind == Kind::Broadcast) {
    return builder.apply(Primitive::BroadcastFrom, {x, x}, {ranks, std::int64_t{collective.root}});
  }
  return builder.apply(Primitive::AllGather, {x, x}, {ranks});
}

Graph chain_collectives(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node& node) { return is_collective(node); })) {
    return graph;
  }
  Builder builder;
  Value token;
  const auto chain = [&](const Node& node, std::vector<Value> operands) {
    builder.set_origin(node.origin);
    if (is_collective(node)) operands[1] = token ? token : operands[0];
    std::vector<Value> results = builder.apply(*node.op, operands, node.attributes);
    if (is_collective(node)) token = results[0];
    return results;
  };
  const std::vector<Value> outputs = replay(graph, add_inputs_of(graph, builder), chain);
  return std::move(builder).finish(outputs);
}

}  // namespace weft::ir
