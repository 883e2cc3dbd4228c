// The IR: a pure dataflow graph in SSA form, its nodes in an order in which they can run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tracer/ir/op.h"
#include "tracer/ir/type.h"

namespace weft::ir {

// Values are numbered from 0 in the order that they were made.
using ValueId = std::int32_t;

struct Node {
  const Op* op = nullptr;
  Attributes attributes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The name of the recorded op that this node was expanded from, such as "batch_norm", for
  // reports. The text is never freed.
  std::string_view origin;

  Primitive primitive() const { return op->primitive.value_or(Primitive::None); }
  bool is(Primitive primitive) const { return op->primitive == primitive; }
  // Null unless it has one.
  const Graph* body() const;

  template <typename T>
  decltype(auto) attribute(std::string_view name) const {
    return attribute_as<T>(attributes[op->attribute_index(name)]);
  }
};

// The value of a Constant that is a Size, which it converts to its dtype, or an integer. None for
// any other node.
std::optional<Size> constant_size(const Node& node);
// The value of a Constant that is not a Size, in its dtype. None for any other node.
std::optional<Number> constant_number(const Node& node);

class Graph {
 public:
  ValueId add_input(Type type);
  // Appends a node whose result types are already known, and returns it.
  const Node& add_node(const Op& op, std::vector<ValueId> inputs, Attributes attributes,
                       std::span<const Type> results, std::string_view origin);
  void add_output(ValueId value) { outputs_.push_back(value); }
  void note_checks() { has_checks_ = true; }

  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  // May repeat a value, and may name an input.
  const std::vector<ValueId>& outputs() const { return outputs_; }

  // Whether it has a Check node, or would have if its composites were expanded.
  bool has_checks() const { return has_checks_; }

  // The owner of its sizes, which must outlive any use of it. Null if they are all constant.
  Symbols* symbols() const { return symbols_; }
  // Roughly what it holds on the heap.
  std::size_t bytes() const;

  bool has(Primitive primitive) const;
  // Whether any node, or any of a body, is not a primitive.
  bool has_composites() const;

  std::size_t value_count() const { return values_.size(); }
  const Type& type(ValueId value) const { return values_[value].type; }
  // Null for an input.
  const Node* producer(ValueId value) const {
    return values_[value].node < 0 ? nullptr : &nodes_[values_[value].node];
  }

 private:
  struct ValueInfo {
    Type type;
    std::int32_t node;
  };

  std::vector<ValueInfo> values_;
  std::vector<Node> nodes_;
  std::vector<OpRef> graph_ops_;  // Keeps alive those that the nodes use.
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  bool has_checks_ = false;
  Symbols* symbols_ = nullptr;
};

// The graph as text, a node to a line.
std::string to_string(const Graph& graph);
// One of those lines.
std::string to_string(const Graph& graph, const Node& node);

// Throws InternalError unless each value is defined before its use and each node's arguments,
// attributes and result types are what its op says.
void verify(const Graph& graph);

}  // namespace weft::ir
