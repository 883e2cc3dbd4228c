#include "autograd/batching.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "autograd/batching_rules.h"
#include "autograd/rules.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ops/common/slices.h"

namespace weft::autograd {
namespace {

using namespace ir;

class Batcher {
 public:
  Batcher(const Graph& graph, const Batching& batching, Size size)
      : graph_(graph), batching_(batching), size_(size), values_(graph.value_count()) {}

  Graph run() && {
    for (std::size_t i = 0; i < graph_.inputs().size(); ++i) add_input(i);
    for (const ir::Node& node : graph_.nodes()) add_node(node);
    std::vector<Value> outputs;
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) outputs.push_back(output(i));
    return std::move(builder_).finish(outputs);
  }

 private:
  void add_input(std::size_t i) {
    const ValueId id = graph_.inputs()[i];
    Type type = graph_.type(id);
    const std::optional<std::int64_t> dim = batching_.input_dims[i];
    if (dim) type.shape = with_size(type.shape, *dim, size_);
    const Value input = builder_.input(type);
    values_[id] = {dim ? move_dim(input, *dim, 0) : input, dim.has_value()};
  }

  // For each operand, whether it is the offset of draws that the node makes for each example.
  std::vector<bool> offsets_apart(const ir::Node& node) const {
    std::vector<bool> flags(node.inputs.size());
    for (std::size_t i = 0; i < flags.size(); ++i) {
      if (!node.is(Primitive::Loop) && !(node.is(Primitive::RandomBits) && i == 1)) continue;
      const auto offset = std::ranges::find(graph_.inputs(), node.inputs[i]);
      flags[i] = offset != graph_.inputs().end() &&
                 batching_.draws_apart[offset - graph_.inputs().begin()];
    }
    return flags;
  }

  void add_node(const ir::Node& node) {
    std::vector<Batched> operands;
    std::vector<Value> as_they_are;
    for (const ValueId input : node.inputs) {
      operands.push_back(values_[input]);
      as_they_are.push_back(values_[input].value);
    }
    const std::vector<bool> apart = offsets_apart(node);
    const bool mapped =
        std::ranges::any_of(operands, &Batched::mapped) || std::ranges::count(apart, true) > 0;
    const std::vector<Value> results =
        mapped ? apply_batching_rule({builder_, graph_, node, operands, size_, apart})
               : builder_.apply(*node.op, as_they_are, node.attributes);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Type& example = graph_.type(node.outputs[i]);
      WEFT_ASSERT(!mapped || results[i].shape() == with_size(example.shape, 0, size_));
      values_[node.outputs[i]] = {results[i], mapped};
    }
  }

  Value output(std::size_t i) const {
    const Batched& result = values_[graph_.outputs()[i]];
    if (const std::optional<std::int64_t> dim = batching_.output_dims[i]) {
      return move_dim(for_each_example(result, size_), 0, *dim);
    }
    if (result.mapped) {
      fail("vmap: result {} differs from example to example, so out_dims must give it a dimension",
           i);
    }
    return result.value;
  }

  const Graph& graph_;
  const Batching& batching_;
  Size size_;
  Builder builder_;
  std::vector<Batched> values_;  // By value of `graph_`.
};

// A composite with a written-out derivative stays whole, or that derivative would be lost.
Graph expand_for_batching(const Graph& graph) {
  const Graph whole = expand_composites(graph, has_composite_rule);
  if (std::ranges::none_of(whole.nodes(), needs_definition_to_batch)) return whole;
  Builder builder;
  const std::vector<Value> outputs =
      replay(whole, add_inputs_of(whole, builder),
             [&](const ir::Node& node, std::span<const Value> operands) {
               return needs_definition_to_batch(node)
                          ? inline_graph(expand_for_batching(definition_of(whole, node)), builder,
                                         operands)
                          : builder.apply(*node.op, operands, node.attributes);
             });
  return std::move(builder).finish(outputs);
}

// `skeleton` gives the nodes, and `sizes` those of their attributes.
std::vector<Value> apply_batched(const Graph& skeleton, const Batching& batching, Builder& builder,
                                 std::span<const Value> inputs, std::span<const Size> sizes) {
  Builder example;
  std::vector<Value> parameters;
  std::optional<Size> size;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Type type = inputs[i].type();
    if (const std::optional<std::int64_t> dim = batching.input_dims[i]) {
      WEFT_ASSERT(type.shape[*dim] == size.value_or(type.shape[*dim]));
      size = size.value_or(type.shape[*dim]);
      type.shape = ops::with_dim_as(type.shape, *dim, {});
    }
    parameters.push_back(example.input(type));
  }
  const std::vector<Value> results = inline_skeleton(skeleton, example, parameters, sizes);
  return inline_graph(batched_graph(std::move(example).finish(results), batching, size.value()),
                      builder, inputs);
}

}  // namespace

Graph batched_graph(const Graph& graph, const Batching& batching, Size size) {
  const Graph expanded = expand_for_batching(graph);
  return Batcher(expanded, batching, size).run();
}

TransformedCall batched_call(const Graph& graph, const Batching& batching) {
  Key key;
  for (const auto& dim : batching.input_dims) key.add_word(dim.value_or(-1));
  for (const auto& dim : batching.output_dims) key.add_word(dim.value_or(-1));
  for (const bool apart : batching.draws_apart) key.add_word(apart ? 1 : 0);
  return skeleton_call("vmap", graph, key, {}, [batching](const Graph& skeleton, auto&&... call) {
    return apply_batched(skeleton, batching, call...);
  });
}

}  // namespace weft::autograd
