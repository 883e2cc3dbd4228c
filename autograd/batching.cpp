#include "autograd/batching.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "autograd/batching_rules.h"
#include "autograd/rules.h"
#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/recent_cache.h"
#include "tracer/ops/common/slices.h"

namespace weft::autograd {
namespace {

using namespace ir;

// An entry holds the graph of a whole function, and a program has few of those.
constexpr std::size_t kBatchedGraphBytes = std::size_t{2} << 20;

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

  bool draws_apart(const ir::Node& node) const {
    if (!node.is(Primitive::RandomBits)) return false;
    const auto offset = std::ranges::find(graph_.inputs(), node.inputs[1]);
    return offset != graph_.inputs().end() &&
           batching_.draws_apart[offset - graph_.inputs().begin()];
  }

  void add_node(const ir::Node& node) {
    std::vector<Batched> operands;
    std::vector<Value> as_they_are;
    for (const ValueId input : node.inputs) {
      operands.push_back(values_[input]);
      as_they_are.push_back(values_[input].value);
    }
    const bool mapped = std::ranges::any_of(operands, &Batched::mapped) || draws_apart(node);
    const std::vector<Value> results =
        mapped ? apply_batching_rule({builder_, graph_, node, operands, size_})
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
  const std::vector<Value> results =
      replay(skeleton, parameters, [&](const ir::Node& node, std::span<const Value> operands) {
        return example.apply(*node.op, operands, take_sizes(*node.op, node.attributes, sizes));
      });
  const Graph expanded = expand_for_batching(std::move(example).finish(results));
  return inline_graph(Batcher(expanded, batching, size.value()).run(), builder, inputs);
}

// All but the sizes, which go to `sizes` if they are in attributes.
Hash family_of(const Graph& graph, const Batching& batching, std::vector<std::int64_t>& sizes) {
  Key key;
  const auto add_values = [&](const std::vector<ValueId>& values) {
    key.add_word(values.size());
    for (const ValueId value : values) key.add_word(value);
  };
  add_values(graph.inputs());
  add_values(graph.outputs());
  for (const auto& dim : batching.input_dims) key.add_word(dim.value_or(-1));
  for (const auto& dim : batching.output_dims) key.add_word(dim.value_or(-1));
  for (const bool apart : batching.draws_apart) key.add_word(apart ? 1 : 0);
  for (const ir::Node& node : graph.nodes()) {
    separate_sizes(*node.op, node.attributes, key, sizes);
    add_values(node.inputs);
    add_values(node.outputs);
  }
  return key.hash();
}

struct BatchedOp {
  OpRef op;
  std::size_t graph_bytes = 0;

  std::size_t bytes() const { return graph_bytes; }
};

}  // namespace

BatchedCall batched_call(const Graph& graph, const Batching& batching) {
  static auto* const cache = new RecentCache<BatchedOp>(kBatchedGraphBytes);
  std::vector<std::int64_t> sizes;
  const Hash family = family_of(graph, batching, sizes);
  const auto found = cache->find_or_make(family, [&] {
    const std::shared_ptr<Op> op = make_hashed_op("vmap", family);
    op->attributes = {size_attribute<Dims>("sizes")};
    op->define = [graph, batching](Builder& builder, std::span<const Value> inputs,
                                   const Attributes& attributes) {
      return apply_batched(graph, batching, builder, inputs, as_extents(attributes.front()));
    };
    return std::make_shared<const BatchedOp>(op, graph.bytes());
  });
  return {found->op, {Dims(sizes)}};
}

}  // namespace weft::autograd
