#include "autograd/skeleton.h"

#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/expand.h"
#include "tracer/ir/recent_cache.h"

namespace weft::autograd {
namespace {

using namespace ir;

// An entry holds the graph of a whole function, and a program has few of those.
constexpr std::size_t kSkeletonBytes = std::size_t{2} << 20;

struct SkeletonOp {
  OpRef op;
  std::size_t graph_bytes = 0;

  std::size_t bytes() const { return graph_bytes; }
};

}  // namespace

TransformedCall skeleton_call(std::string_view name, const Graph& graph, Key& key,
                              std::vector<std::int64_t> sizes,
                              const SkeletonDefinition& definition) {
  static auto* const cache = new RecentCache<SkeletonOp>(kSkeletonBytes);
  const auto add_values = [&](const std::vector<ValueId>& values) {
    key.add_word(values.size());
    for (const ValueId value : values) key.add_word(value);
  };
  key.add_text(name);
  add_values(graph.inputs());
  add_values(graph.outputs());
  for (const ir::Node& node : graph.nodes()) {
    separate_sizes(*node.op, node.attributes, key, sizes);
    add_values(node.inputs);
    add_values(node.outputs);
  }
  const Hash family = key.hash();
  const auto found = cache->find_or_make(family, [&] {
    const std::shared_ptr<Op> op = make_hashed_op(name, family);
    op->attributes = {size_attribute<Dims>("sizes")};
    op->define = [graph, definition](Builder& builder, std::span<const Value> inputs,
                                     const Attributes& attributes) {
      const Extents given = as_extents(attributes.front());
      return definition(graph, builder, inputs, given);
    };
    return std::make_shared<const SkeletonOp>(op, graph.bytes());
  });
  return {found->op, {Dims(sizes)}};
}

std::vector<Value> inline_skeleton(const Graph& skeleton, Builder& builder,
                                   std::span<const Value> inputs, std::span<const Size> sizes) {
  return replay(skeleton, inputs, [&](const ir::Node& node, std::span<const Value> operands) {
    return builder.apply(*node.op, operands, take_sizes(*node.op, node.attributes, sizes));
  });
}

}  // namespace weft::autograd
