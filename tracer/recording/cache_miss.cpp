#include "tracer/recording/cache_miss.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <tuple>
#include <vector>

#include "tracer/ir/expand.h"
#include "tracer/ir/graph_hash.h"

namespace weft::trace {
namespace {

using Difference = std::optional<Miss>;

// How many ops both begin with, going by their names.
std::size_t common_ops(const ir::Graph& a, const ir::Graph& b) {
  const auto name = [](const ir::Node& node) { return ir::base_name(*node.op); };
  const auto ends = std::ranges::mismatch(a.nodes(), b.nodes(), {}, name, name);
  return static_cast<std::size_t>(ends.in1 - a.nodes().begin());
}

Difference compare_targets(const Source& old, const Source& now) {
  const ir::Signature& before = old.signature;
  const ir::Signature& after = now.signature;
  if (before.device != after.device) {
    return Miss{format_text("the device: {} became {}", before.device, after.device)};
  }
  if (before.tf32 != after.tf32) return Miss{"the TF32 policy changed"};
  return std::nullopt;
}

Difference compare_ops(const Source& old, const Source& now) {
  const std::size_t at = common_ops(old.graph, now.graph);
  if (at == old.graph.nodes().size() && at == now.graph.nodes().size()) return std::nullopt;
  const auto name = [at](const ir::Graph& graph) {
    return at < graph.nodes().size() ? ir::base_name(*graph.nodes()[at].op) : "the end";
  };
  return Miss{format_text("op {}: {} became {}", at, name(old.graph), name(now.graph))};
}

// Tensors and numbers are counted apart, each in the order of their first use.
Difference compare_inputs(const Source& old, const Source& now) {
  if (old.graph.inputs().size() != now.graph.inputs().size()) {
    return Miss{format_text("{} distinct inputs became {}", old.graph.inputs().size(),
                            now.graph.inputs().size())};
  }
  std::size_t tensors = 0;
  for (std::size_t i = 0; i < now.graph.inputs().size(); ++i) {
    const ir::Type& before = old.graph.type(old.graph.inputs()[i]);
    const ir::Type& after = now.graph.type(now.graph.inputs()[i]);
    const std::optional<Layout>& old_layout = old.signature.inputs[i];
    const std::optional<Layout>& layout = now.signature.inputs[i];
    if (old_layout.has_value() != layout.has_value()) {
      return Miss{layout ? format_text("input {}: a number became {}", tensors, after)
                         : format_text("input {}: {} became a number", tensors, before)};
    }
    if (before != after && !layout) {
      return Miss{format_text("number {}: {} became {}", i - tensors, before.dtype, after.dtype)};
    }
    if (before != after) {
      return Miss{format_text("input {}: {} became {}", tensors, before, after),
                  before.dtype == after.dtype && before.rank() == after.rank()};
    }
    if (old_layout != layout) {
      return Miss{format_text("input {}: the order of dimensions in memory {} became {}", tensors,
                              old_layout->order, layout->order)};
    }
    if (layout) ++tensors;
  }
  return std::nullopt;
}

bool same_attributes(const ir::Node& a, const ir::Node& b) {
  ir::Key first;
  ir::Key second;
  first.add(a.attributes);
  second.add(b.attributes);
  return first.bytes() == second.bytes();
}

Difference compare_nodes(const Source& old, const Source& now) {
  for (std::size_t i = 0; i < now.graph.nodes().size(); ++i) {
    const ir::Node& before = old.graph.nodes()[i];
    const ir::Node& after = now.graph.nodes()[i];
    const std::string op = format_text("op {} ({})", i, ir::base_name(*after.op));
    if (before.inputs != after.inputs) return Miss{op + ": it takes other values than before"};
    if (!before.outputs.empty() && !after.outputs.empty()) {
      const ir::Type& old_result = old.graph.type(before.outputs.front());
      const ir::Type& result = now.graph.type(after.outputs.front());
      if (old_result != result) {
        return Miss{format_text("{}: its result {} became {}", op, old_result, result),
                    old_result.dtype == result.dtype && old_result.rank() == result.rank()};
      }
    }
    if (before.op->op_type_name != after.op->op_type_name) {
      return Miss{op + ": its options, or which of its inputs require gradients, changed"};
    }
    if (!same_attributes(before, after)) return Miss{op + ": its options changed"};
  }
  return std::nullopt;
}

Difference compare_outputs(const Source& old, const Source& now) {
  if (old.graph.outputs() == now.graph.outputs()) return std::nullopt;
  return Miss{format_text("other values are still in use afterwards ({} before, {} now)",
                          old.graph.outputs().size(), now.graph.outputs().size())};
}

Miss compare(const Source& old, const Source& now) {
  for (const auto part :
       {compare_targets, compare_ops, compare_inputs, compare_nodes, compare_outputs}) {
    if (Difference difference = part(old, now)) return *std::move(difference);
  }
  return {"other tensors are changed in place"};
}

// Greater is nearer.
auto nearness(const Source& old, const Source& now) {
  const auto type_in = [](const ir::Graph& graph) {
    return [&graph](ir::ValueId value) -> const ir::Type& { return graph.type(value); };
  };
  const bool same_types = std::ranges::equal(old.graph.inputs(), now.graph.inputs(), {},
                                             type_in(old.graph), type_in(now.graph));
  return std::tuple(common_ops(old.graph, now.graph),
                    old.graph.nodes().size() == now.graph.nodes().size(), same_types);
}

}  // namespace

Miss explain_miss(const Source& source, std::span<const CompiledRef> known) {
  const Source* nearest = nullptr;
  for (const CompiledRef& compiled : known) {
    const std::optional<Source>& source_of_other = compiled->compilation->source;
    if (!source_of_other) continue;
    const Source* other = &*source_of_other;
    if (nearest == nullptr || nearness(*other, source) > nearness(*nearest, source)) {
      nearest = other;
    }
  }
  return nearest == nullptr ? Miss{"it had no program yet"} : compare(*nearest, source);
}

}  // namespace weft::trace
