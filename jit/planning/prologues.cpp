#include "jit/planning/prologues.h"

#include <algorithm>
#include <utility>

#include "jit/loop/lower_block.h"

namespace weft::compiler {
namespace {

using loop::Nest;
using loop::TensorId;

class PrologueFinder {
 public:
  PrologueFinder(FusedProgram& fused, const Target& target, const Claims& claims)
      : ops_(fused.ops), aliases_(fused.aliases), target_(target), claims_(claims) {}

  void run() {
    std::vector<FusedOp> kept;
    for (FusedOp& op : ops_) {
      if (op.site && op.site->kind->runs_block_kernels && op.feeders.empty())
        take_prologue(op, kept);
      kept.push_back(std::move(op));
    }
    ops_ = std::move(kept);
  }

 private:
  void take_prologue(FusedOp& call, std::vector<FusedOp>& earlier) const {
    const kernels::CallRef planned = claims_.plan(call.site.value());
    if (planned == nullptr) return;
    const kernels::BlockSupport support = planned->block_support();
    for (std::size_t operand = 0; operand < support.prologue.size(); ++operand) {
      if (!support.prologue[operand]) continue;
      const auto maker = find_maker(aliases_.memory(call.node->inputs[operand]), earlier);
      if (maker == earlier.end() || !can_join(call, operand, maker->nest.value())) continue;
      call.prologue = {std::move(maker->nest.value()), operand};
      earlier.erase(maker);
      return;
    }
  }

  // The kernel that writes `tensor`, if it can wait for all that follow it. That keeps its operands
  // alive, so it waits for no more than one call, such as a layer's other gradient.
  std::vector<FusedOp>::iterator find_maker(TensorId tensor, std::vector<FusedOp>& earlier) const {
    Footprint later;
    int calls = 0;
    for (auto op = earlier.end(); op != earlier.begin();) {
      if ((--op)->node != nullptr && (!op->site || ++calls > 1)) break;
      const Footprint footprint = footprint_of(*op, aliases_);
      if (std::ranges::count(footprint.writes, tensor) > 0)
        return op->node == nullptr && !footprint.conflicts_with(later) ? op : earlier.end();
      later.add(footprint);
    }
    return earlier.end();
  }

  bool can_join(const FusedOp& call, std::size_t operand, const Nest& nest) const {
    const TensorId tensor = aliases_.memory(call.node->inputs[operand]);
    const auto fills_operand = [&](const loop::Store& store) {
      return store.tensor == tensor && nest.is_linear(store.address);
    };
    // A call fetches no window, such as a pool's, ahead of time.
    const auto is_affine = [&](const loop::Expr& expr) { return nest.is_affine(expr.index); };
    const CallSite& site = call.site.value();
    if ((site.constant && site.constant->position == operand) || !nest.reductions.empty() ||
        !std::ranges::all_of(nest.exprs, is_affine) || aliases_.is_piece[tensor] ||
        std::ranges::none_of(nest.stores, fills_operand) ||
        !is_whole(site.operands[operand], nest.points()) || !can_run_in_blocks(nest, target_)) {
      return false;
    }
    // Only that operand is accessed in a known order, so neither may write any other tensor that
    // the other one touches.
    Footprint rest = footprint_of(call, aliases_);
    rest.reads.erase(rest.reads.begin() + static_cast<std::ptrdiff_t>(operand));
    return !rest.conflicts_with({nest.loaded_tensors(), nest.stored_tensors()});
  }

  std::vector<FusedOp>& ops_;
  const Aliases& aliases_;
  const Target& target_;
  const Claims& claims_;
};

}  // namespace

void attach_prologues(FusedProgram& fused, const Target& target, const Claims& claims) {
  PrologueFinder(fused, target, claims).run();
}

}  // namespace weft::compiler
