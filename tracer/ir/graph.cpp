#include "tracer/ir/graph.h"

#include <utility>

namespace weft::ir {

ValueId Graph::add_input(Type type) {
  inputs_.push_back(static_cast<ValueId>(values_.size()));
  values_.push_back({std::move(type), -1});
  return inputs_.back();
}

const Node& Graph::add_node(const Op& op, std::vector<ValueId> inputs, Attributes attributes,
                            std::span<const Type> results, std::string_view origin) {
  if (OpRef shared = op.self.lock()) graph_ops_.push_back(std::move(shared));
  if (op.primitive == Primitive::Check) note_checks();
  Node node{&op, std::move(attributes), std::move(inputs), {}, origin};
  // `results` may point into this graph, which is about to grow.
  for (Type& type : std::vector<Type>(results.begin(), results.end())) {
    node.outputs.push_back(static_cast<ValueId>(values_.size()));
    values_.push_back({std::move(type), static_cast<std::int32_t>(nodes_.size())});
  }
  return nodes_.emplace_back(std::move(node));
}

}  // namespace weft::ir
