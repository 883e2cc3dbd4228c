#include "jit/planning/preparations.h"

#include <algorithm>
#include <map>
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
  Tensors needed = output_tensors(graph, aliases);
  needed.insert(graph.inputs().begin(), graph.inputs().end());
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

// The preparing kernels that the pass has met so far, in the program's order.
class HoistedKernels {
 public:
  explicit HoistedKernels(const Aliases& aliases) : aliases_(aliases) {}

  void add(FusedOp kernel) {
    for (const loop::TensorId tensor : writes_of(kernel))
      writers_[tensor].push_back(kernels_.size());
    kernels_.push_back(std::move(kernel));
  }

  // Those that `constant` depends on, in order. The search visits no others.
  std::vector<FusedOp> preparation_of(loop::TensorId constant) const {
    Tensors wanted;
    std::set<std::size_t> pending;
    // The search goes backwards, so the first reader that wants a tensor follows the most writers.
    const auto want = [&](loop::TensorId tensor, std::size_t reader) {
      const auto found = writers_.find(tensor);
      if (found == writers_.end() || !wanted.insert(tensor).second) return;
      const std::vector<std::size_t>& writers = found->second;
      pending.insert(writers.begin(), std::ranges::lower_bound(writers, reader));
    };
    want(constant, kernels_.size());
    std::vector<FusedOp> preparation;
    while (!pending.empty()) {
      const std::size_t last = *pending.rbegin();
      pending.erase(last);
      preparation.push_back(kernels_[last]);
      for (const loop::TensorId tensor : reads_of(kernels_[last], aliases_)) want(tensor, last);
    }
    std::ranges::reverse(preparation);
    return preparation;
  }

 private:
  const Aliases& aliases_;
  std::vector<FusedOp> kernels_;
  std::map<loop::TensorId, std::vector<std::size_t>> writers_;  // Ascending positions.
};

}  // namespace

void hoist_preparations(FusedProgram& fused, const ir::Graph& graph) {
  const auto has_constant = [&](const FusedOp& op) {
    return constant_of(op, fused.aliases).has_value();
  };
  if (std::ranges::none_of(fused.ops, has_constant)) return;
  const std::vector<bool> prepares = find_preparing_ops(fused, graph);
  HoistedKernels hoisted(fused.aliases);
  std::vector<FusedOp> rest;
  for (std::size_t i = 0; i < prepares.size(); ++i) {
    FusedOp& op = fused.ops[i];
    if (prepares[i]) {
      hoisted.add(std::move(op));
      continue;
    }
    if (const std::optional<loop::TensorId> constant = constant_of(op, fused.aliases))
      op.preparation = hoisted.preparation_of(*constant);
    rest.push_back(std::move(op));
  }
  fused.ops = std::move(rest);
}

}  // namespace weft::compiler
