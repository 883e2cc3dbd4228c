#include "tracer/ir/graph.h"
#include "tracer/ir/attribute_sizes.h"

#include <algorithm>
#include <utility>
#include "tracer/ir/graph_hash.h"

namespace weft::ir {

Body::Body(Graph graph)
    : graph_(std::make_shared<const Graph>(std::move(graph))), hash_(hash_of(*graph_)) {}

const Graph* Node::body() const {
  const Body* last = attributes.empty() ? nullptr : std::get_if<Body>(&attributes.back());
  return last == nullptr ? nullptr : &last->graph();
}

std::optional<Size> constant_size(const Node& node) {
  if (!node.is(Primitive::Constant)) return std::nullopt;
  const std::optional<Number> number = constant_number(node);
  if (!number) return node.attribute<Size>("value");
  const auto* integer = std::get_if<std::int64_t>(&*number);
  return integer != nullptr ? std::optional<Size>(*integer) : std::nullopt;
}

std::optional<Number> constant_number(const Node& node) {
  if (!node.is(Primitive::Constant)) return std::nullopt;
  const auto* number = std::get_if<Number>(&node.attributes.front());
  if (number == nullptr) return std::nullopt;
  return round_to(node.attribute<DType>("dtype"), *number);
}

std::size_t Graph::bytes() const {
  constexpr std::size_t kIdListBytes = 32;
  std::size_t total = values_.capacity() * sizeof(ValueInfo) + nodes_.capacity() * sizeof(Node);
  for (const Node& node : nodes_) {
    total += 2 * kIdListBytes + node.attributes.capacity() * sizeof(Attribute);
    if (const Graph* body = node.body()) total += body->bytes();
  }
  return total;
}

bool Graph::has(Primitive primitive) const {
  return std::ranges::any_of(nodes_, [&](const Node& node) { return node.is(primitive); });
}

bool Graph::has_composites() const {
  return std::ranges::any_of(nodes_, [](const Node& node) {
    return !node.op->primitive || (node.body() != nullptr && node.body()->has_composites());
  });
}

ValueId Graph::add_input(Type type) {
  if (symbols_ == nullptr) symbols_ = type.shape.symbols();
  inputs_.push_back(static_cast<ValueId>(values_.size()));
  values_.push_back({std::move(type), -1});
  return inputs_.back();
}

const Node& Graph::add_node(const Op& op, std::vector<ValueId> inputs, Attributes attributes,
                            std::span<const Type> results, std::string_view origin) {
  if (OpRef shared = op.self.lock()) graph_ops_.push_back(std::move(shared));
  if (op.primitive == Primitive::Check) note_checks();
  if (symbols_ == nullptr) symbols_ = symbols_in(attributes);
  Node node{&op, std::move(attributes), std::move(inputs), {}, origin};
  // `results` may point into this graph, which is about to grow.
  for (Type& type : std::vector<Type>(results.begin(), results.end())) {
    node.outputs.push_back(static_cast<ValueId>(values_.size()));
    values_.push_back({std::move(type), static_cast<std::int32_t>(nodes_.size())});
  }
  return nodes_.emplace_back(std::move(node));
}

}  // namespace weft::ir
