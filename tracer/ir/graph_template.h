// Graphs whose symbols are parameters.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "tracer/ir/builder.h"

namespace weft::ir {

// These give their argument with `values`, which may be constants or of other Symbols, in the place
// of its symbols. They only read those.
Size substituted(Size size, std::span<const Size> values);
Extents substituted(const Extents& sizes, std::span<const Size> values);
Graph substituted(const Graph& graph, std::span<const Size> values);

// A graph with Symbols of its own, which nothing changes, so that threads may share it. It keeps no
// guards: whoever chooses the values of its symbols knows that it is right for them.
class GraphTemplate {
 public:
  // `symbols` own the sizes of `graph`, and may have more.
  GraphTemplate(const Graph& graph, const Symbols& symbols);

  // Its sizes may be printed, hashed and substituted, but not compared or used in arithmetic.
  const Graph& graph() const { return graph_; }
  std::size_t bytes() const;

  // In both, `values` are those of the symbols, and the inputs have the types that they give.
  std::vector<Type> result_types(std::span<const Type> inputs, std::span<const Size> values) const;
  std::vector<Value> apply(Builder& builder, std::span<const Value> inputs,
                           std::span<const Size> values) const;

 private:
  void expect_input(std::size_t input, const Type& type, std::span<const Size> values) const;

  std::shared_ptr<Symbols> symbols_;
  Graph graph_;
};

}  // namespace weft::ir
