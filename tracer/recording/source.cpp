#include "tracer/recording/source.h"

#include <utility>

#include "tracer/ir/attribute_sizes.h"
#include "tracer/ir/builder.h"
#include "tracer/ir/expand.h"

namespace weft::trace {

namespace {

// The node's attributes, with the magnitudes of their sizes from the front of `slots`.
ir::Attributes take_attributes(const ir::Node& node, std::span<const ir::Size>& slots) {
  ir::Key unused;
  std::vector<std::int64_t> own;
  ir::separate_sizes(*node.op, node.attributes, unused, own);
  std::vector<ir::Size> sizes(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) sizes[i] = own[i] < 0 ? -slots[i] : slots[i];
  slots = slots.subspan(own.size());
  return ir::with_sizes(*node.op, node.attributes, sizes);
}

}  // namespace

ir::CheckedGraph lower(const Source& source) {
  return ir::lower_checks(ir::expand_composites(source.graph, ir::is_claimable),
                          source.settled_checks);
}

Source with_slots(const Source& source, std::span<const ir::Size> slots) {
  ir::Builder builder;
  std::vector<ir::Value> inputs;
  for (const ir::ValueId input : source.graph.inputs()) {
    const ir::Type& type = source.graph.type(input);
    inputs.push_back(builder.input({type.dtype, ir::Extents(slots.first(type.rank()))}));
    slots = slots.subspan(type.rank());
  }
  const std::vector<ir::Value> outputs = ir::replay(
      source.graph, inputs, [&](const ir::Node& node, std::span<const ir::Value> operands) {
        return builder.apply(*node.op, operands, take_attributes(node, slots));
      });
  WEFT_ASSERT(slots.empty());
  return {std::move(builder).finish(outputs), source.signature, source.settled_checks};
}

}  // namespace weft::trace
