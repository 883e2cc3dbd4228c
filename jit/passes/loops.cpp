#include "jit/passes/loops.h"

#include <utility>

#include "jit/passes/joined_pads.h"
#include "jit/passes/loop_motion.h"
#include "jit/passes/rewrite.h"
#include "jit/passes/simplify.h"
#include "tracer/ir/loop.h"
#include "tracer/ops/common/math.h"
#include "tracer/ops/common/slices.h"

namespace weft::compiler {
namespace {

using ir::Extents;
using ir::Primitive;
using ir::Size;
using ir::Value;

// What one loop drops may be all that another was needed for, as with a derivative's residuals.
// This is more than the chain of loops in a third derivative.
constexpr int kMaxLoopRounds = 10;

std::size_t count_loop_values(const ir::Graph& graph) {
  std::size_t count = 0;
  for (const ir::Node& node : graph.nodes()) {
    if (node.is(Primitive::Loop)) count += node.inputs.size() + node.outputs.size();
  }
  return count;
}

ir::Graph move_out_of_loops(const ir::Graph& graph, const Target& target) {
  const std::vector<bool> needed = needed_values(graph);
  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
                   if (!node.is(Primitive::Loop)) return copy_node(builder, node, inputs);
                   std::vector<bool> wanted;
                   for (const ir::ValueId result : node.outputs) wanted.push_back(needed[result]);
                   const ir::Graph body =
                       optimize_loops(simplify(join_padded_slices(simplify(*node.body()))), target);
                   return with_least_loop(builder, node, body, inputs, wanted, target);
                 });
}

// The elements that a slice of that type takes up once it is padded. None if it needs no padding.
std::optional<Size> padded_length(const ir::Type& slice, const Target& target) {
  if (is_multiple(slice.bytes(), target.tensor_alignment)) return std::nullopt;
  return round_up(slice.shape.numel(), Size(target.tensor_alignment) / element_size(slice.dtype));
}

// `x`, whose dimensions after `leading` become one of `length` elements.
Value padded(Value x, const Extents& leading, Size used, Size length) {
  const Value flat = reshape(x, ir::ops::joined(leading, {used}));
  const Value blank = constant(x.builder(), 0, {x.dtype(), ir::ops::joined(leading, {length})});
  return ir::ops::update_slice(blank, flat, std::ssize(leading), 0);
}

Value unpadded(Value x, const Extents& leading, const Extents& slice) {
  return reshape(ir::ops::slice(x, std::ssize(leading), 0, slice.numel()),
                 ir::ops::joined(leading, slice));
}

std::vector<Value> aligned_loop(ir::Builder& builder, const ir::Node& node,
                                std::span<const Value> given, const Target& target) {
  const ir::Graph& old = *node.body();
  const ir::LoopForm form = form_of(node);
  ir::Builder body;
  std::vector<Value> operands(given.begin(), given.end());
  std::vector<Value> parameters;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const ir::Type& type = old.type(old.inputs()[i]);
    const auto length = form.is_sequence(i) ? padded_length(type, target) : std::nullopt;
    if (length) operands[i] = padded(operands[i], {form.steps}, type.shape.numel(), *length);
    parameters.push_back(length ? unpadded(body.input({type.dtype, {*length}}), {}, type.shape)
                                : body.input(type));
  }
  std::vector<Value> outputs =
      replay(old, parameters, [&](const ir::Node& inner, std::span<const Value> inputs) {
        body.set_origin(inner.origin);
        return copy_node(body, inner, inputs);
      });
  for (Value& output : std::span(outputs).subspan(form.carries)) {
    if (const auto length = padded_length(output.type(), target))
      output = padded(output, {}, output.shape().numel(), *length);
  }
  std::vector<Value> results = apply_loop(builder, form, operands, std::move(body).finish(outputs));
  for (std::size_t i = form.carries; i < results.size(); ++i) {
    const ir::Type& type = old.type(old.outputs()[i]);
    if (padded_length(type, target)) results[i] = unpadded(results[i], {form.steps}, type.shape);
  }
  return results;
}

}  // namespace

ir::Graph optimize_loops(ir::Graph graph, const Target& target) {
  std::size_t before = 0;
  for (int round = 0; round < kMaxLoopRounds && graph.has(Primitive::Loop); ++round) {
    if (std::exchange(before, count_loop_values(graph)) == count_loop_values(graph)) break;
    graph = simplify(move_out_of_loops(graph, target));
  }
  return graph;
}

ir::Graph align_loop_slices(ir::Graph graph, const Target& target) {
  if (target.tensor_alignment == 1 || !graph.has(Primitive::Loop)) return graph;
  return rewrite(graph,
                 [&](ir::Builder& builder, const ir::Node& node, std::span<const Value> inputs) {
                   return node.is(Primitive::Loop) ? aligned_loop(builder, node, inputs, target)
                                                   : copy_node(builder, node, inputs);
                 });
}

}  // namespace weft::compiler
