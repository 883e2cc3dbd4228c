#include "jit/planning/epilogues.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "jit/passes/view_layouts.h"

namespace weft::compiler {
namespace {

using loop::Expr;
using loop::Nest;
using loop::TensorId;

bool contains(const std::vector<TensorId>& tensors, TensorId tensor) {
  return std::ranges::count(tensors, tensor) > 0;
}

class EpilogueFinder {
 public:
  EpilogueFinder(FusedProgram& fused, const LaidOutGraph& laid_out, const ir::Signature& signature,
                 const Claims& claims)
      : ops_(fused.ops),
        aliases_(fused.aliases),
        graph_(laid_out.graph),
        signature_(signature),
        claims_(claims) {}

  void run() {
    std::vector<FusedOp> kept;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      if (!attach(i)) kept.push_back(std::move(ops_[i]));
    }
    ops_ = std::move(kept);
  }

 private:
  bool attach(std::size_t position) {
    FusedOp& call = ops_[position];
    FusedOp* reader = call.site && !call.nest ? first_reader(position) : nullptr;
    if (reader == nullptr) return false;
    const Nest& nest = reader->nest.value();
    if (!walks_result(nest, call.node->outputs[0])) return false;
    if (!runs_as_epilogue(*call.site, nest)) return false;
    reader->node = call.node;
    reader->site = std::move(call.site);
    reader->origin = call.origin;
    reader->preparation = std::move(call.preparation);
    return true;
  }

  bool runs_as_epilogue(const CallSite& site, const Nest& nest) const {
    // Generic sizes would need a second set of kernels.
    if (!site.kind->runs_epilogues || signature_.generic_sizes) return false;
    const kernels::CallRef call = claims_.plan(site);
    return call && call->epilogue_lanes() > 0 &&
           is_multiple(nest.axes.back().extent, call->epilogue_lanes());
  }

  // The call waits for that kernel, so not past another call, which would keep more memory alive.
  FusedOp* first_reader(std::size_t position) const {
    const std::vector<TensorId> operands = reads_of(ops_[position], aliases_);
    const std::vector<TensorId> results = writes_of(ops_[position]);
    const auto is_touched = [&](TensorId tensor) {
      return contains(operands, tensor) || contains(results, tensor);
    };
    const auto is_later_result = [&](TensorId tensor) {
      return tensor != results[0] && contains(results, tensor);
    };
    for (std::size_t i = position + 1; i < ops_.size(); ++i) {
      FusedOp& op = ops_[i];
      const std::vector<TensorId> reads = reads_of(op, aliases_);
      if (op.node != nullptr || std::ranges::any_of(writes_of(op), is_touched) ||
          std::ranges::any_of(reads, is_later_result)) {
        break;
      }
      if (contains(reads, results[0])) return &op;
    }
    return nullptr;
  }

  // Whether the nest has a point for each element of `result`, in its order, and reads no other.
  bool walks_result(const Nest& nest, TensorId result) const {
    const ir::Size elements = graph_.type(result).shape.numel();
    const auto strays = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && expr.source == result && !nest.is_linear(expr.index);
    };
    const auto is_piece = [&](const loop::Store& store) { return aliases_.is_piece[store.tensor]; };
    return !nest.axes.empty() && nest.count(true).is(1) && same(nest.count(false), elements) &&
           nest.reductions.empty() && !nest.is_scan_or_scatter() &&
           elements <= std::numeric_limits<std::int32_t>::max() &&
           std::ranges::none_of(nest.exprs, strays) && std::ranges::none_of(nest.stores, is_piece);
  }

  std::vector<FusedOp>& ops_;
  const Aliases& aliases_;
  const ir::Graph& graph_;
  const ir::Signature& signature_;
  const Claims& claims_;
};

}  // namespace

void attach_epilogues(FusedProgram& fused, const LaidOutGraph& laid_out,
                      const ir::Signature& signature, const Claims& claims) {
  EpilogueFinder(fused, laid_out, signature, claims).run();
}

}  // namespace weft::compiler
