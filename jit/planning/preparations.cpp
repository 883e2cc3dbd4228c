#include "jit/planning/preparations.h"

#include <algorithm>
#include <set>
#include <utility>

namespace weft::compiler {
namespace {

using Tensors = std::set<loop::TensorId>;

bool writes_any(const FusedOp& op, const Tensors& tensors) {
  return std::ranges::any_of(writes_of(op), [&](auto tensor) { return tensors.contains(tensor); });
}

std::optional<loop::TensorId> constant_of(const FusedOp& op, const Aliases& aliases) {
  if (!op.site || !op.site->constant) return std::nullopt;
  return aliases.memory(op.node->inputs[op.site->constant->position]);
}

// By position: the kernels whose every result is read only as a constant operand, or by another of
// them. All that a constant follows from stays the same during a run, so they can run at any time.
std::vector<bool> find_preparing_ops(const FusedProgram& fused, const ir::Graph& graph) {
  const Aliases& aliases = fused.aliases;
  Tensors needed(graph.inputs().begin(), graph.inputs().end());
  for (const ir::ValueId output : graph.outputs()) needed.insert(aliases.memory(output));
  std::vector<bool> prepares(fused.ops.size());
  // A tensor that is written in parts is made either wholly by a preparation, or not at all.
  for (std::size_t known = SIZE_MAX; std::exchange(known, needed.size()) != needed.size();) {
    for (std::size_t i = fused.ops.size(); i-- > 0;) {
      const FusedOp& op = fused.ops[i];
      prepares[i] = op.node == nullptr && !writes_any(op, needed);
      if (prepares[i]) continue;
      std::vector<loop::TensorId> reads = reads_of(op, aliases);
      if (constant_of(op, aliases)) {
        reads.erase(reads.begin() +
                    static_cast<std::ptrdiff_t>(op.site.value().constant.value().position));
      }
      needed.insert(reads.begin(), reads.end());
      for (const loop::TensorId tensor : writes_of(op)) needed.insert(tensor);
    }
  }
  return prepares;
}

}  // namespace

void hoist_preparations(FusedProgram& fused, const ir::Graph& graph) {
  const auto has_constant = [&](const FusedOp& op) {
    return constant_of(op, fused.aliases).has_value();
  };
  if (std::ranges::none_of(fused.ops, has_constant)) return;
  const std::vector<bool> prepares = find_preparing_ops(fused, graph);
  std::vector<FusedOp> hoisted;
  std::vector<FusedOp> rest;
  for (std::size_t i = 0; i < prepares.size(); ++i) {
    FusedOp& op = (prepares[i] ? hoisted : rest).emplace_back(std::move(fused.ops[i]));
    const std::optional<loop::TensorId> constant = constant_of(op, fused.aliases);
    if (!constant) continue;
    Tensors wanted = {*constant};
    for (std::size_t step = hoisted.size(); step-- > 0;) {
      if (!writes_any(hoisted[step], wanted)) continue;
      op.preparation.insert(op.preparation.begin(), hoisted[step]);
      for (const loop::TensorId tensor : reads_of(hoisted[step], fused.aliases))
        wanted.insert(tensor);
    }
  }
  fused.ops = std::move(rest);
}

}  // namespace weft::compiler
