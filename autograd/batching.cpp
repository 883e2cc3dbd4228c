#include "autograd/batching.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "autograd/batching_rules.h"
#include "autograd/rules.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"
#include "tracer/ir/recent_cache.h"

namespace weft::autograd {
namespace {

using namespace ir;

// An entry holds the graph of a whole function, and a program has few of those.
constexpr std::size_t kBatchedGenerationSize = 128;

class Batcher {
 public:
  Batcher(const Graph& graph, const Batching& batching)
      : graph_(graph), batching_(batching), values_(graph.value_count()) {}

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
    if (dim) type.shape = with_size(type.shape, *dim, batching_.size);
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
        mapped ? apply_batching_rule({builder_, graph_, node, operands, batching_.size})
               : builder_.apply(*node.op, as_they_are, node.attributes);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Type& example = graph_.type(node.outputs[i]);
      WEFT_ASSERT(!mapped || results[i].shape() == with_size(example.shape, 0, batching_.size));
      values_[node.outputs[i]] = {results[i], mapped};
    }
  }

  Value output(std::size_t i) const {
    const Batched& result = values_[graph_.outputs()[i]];
    if (const std::optional<std::int64_t> dim = batching_.output_dims[i]) {
      return move_dim(for_each_example(result, batching_.size), 0, *dim);
    }
    if (result.mapped) {
      fail("vmap: result {} differs from example to example, so out_dims must give it a dimension",
           i);
    }
    return result.value;
  }

  const Graph& graph_;
  const Batching& batching_;
  Builder builder_;
  std::vector<Batched> values_;  // By value of `graph_`.
};

Hash key_of(const Graph& graph, const Batching& batching) {
  Key key;
  key.add(hash_of(graph));
  key.add_word(batching.size);
  for (const auto& dim : batching.input_dims) key.add_word(dim.value_or(-1));
  for (const auto& dim : batching.output_dims) key.add_word(dim.value_or(-1));
  for (const bool apart : batching.draws_apart) key.add_word(apart ? 1 : 0);
  return key.hash();
}

}  // namespace

OpRef batched_op(const Graph& graph, const Batching& batching) {
  // Never destroyed: the destructor of a user's static may still run an op.
  static auto* const cache = new RecentCache<Op>(kBatchedGenerationSize);

  return cache->find_or_make(key_of(graph, batching), [&] {
    // A composite with a written-out derivative stays whole, or that derivative would be lost.
    const Graph expanded = expand_composites(graph, has_composite_rule);
    return graph_op("vmap", Batcher(expanded, batching).run());
  });
}

}  // namespace weft::autograd
