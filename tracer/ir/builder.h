// Writing graphs: what composites, derivative rules, compiler passes and tests use.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tracer/ir/graph.h"

namespace weft::ir {

// A value of the graph that a Builder is writing.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  // By value, since the graph may grow while the caller holds it.
  Type type() const;
  Extents shape() const;
  DType dtype() const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value input(Type type) { return {*this, graph_.add_input(std::move(type))}; }

  // Appends one node, primitive or composite. Throws Error when the op refuses its operands.
  std::vector<Value> apply(const Op& op, std::span<const Value> inputs, Attributes attributes = {});
  // The same, for a primitive with one result.
  Value apply(Primitive primitive, std::initializer_list<Value> inputs, Attributes attributes = {});

  // Appends a node whose result types are known, with no check.
  std::vector<Value> append(const Op& op, std::span<const Value> inputs, Attributes attributes,
                            std::span<const Type> results);

  // Nodes appended from now on have this origin; when it is empty, their own op's name.
  void set_origin(std::string_view origin) { origin_ = origin; }

  const Graph& graph() const { return graph_; }
  Graph finish(std::span<const Value> outputs) &&;

 private:
  Graph graph_;
  std::string_view origin_;
};

inline Type Value::type() const { return builder_->graph().type(id_); }
inline Extents Value::shape() const { return builder_->graph().type(id_).shape; }
inline DType Value::dtype() const { return builder_->graph().type(id_).dtype; }

// Gives `builder` an input like each of `graph`'s.
std::vector<Value> add_inputs_of(const Graph& graph, Builder& builder);

// The graph whose one node is that call.
Graph graph_of_call(const Op& op, std::span<const Type> inputs, const Attributes& attributes);

// Appends the nodes of `graph` to `builder`, and returns the outputs.
std::vector<Value> inline_graph(const Graph& graph, Builder& builder,
                                std::span<const Value> inputs);

// Walks `graph` from `inputs`, with `apply(node, operands)` giving each node's results, and returns
// the outputs. `apply` may give none for a node whose results nothing uses.
std::vector<Value> replay(
    const Graph& graph, std::span<const Value> inputs,
    const std::function<std::vector<Value>(const Node&, std::vector<Value>)>& apply);

}  // namespace weft::ir
