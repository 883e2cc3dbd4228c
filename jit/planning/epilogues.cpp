#include "jit/planning/epilogues.h"

#include <algorithm>
#include <set>
#include <utility>

#include "jit/loop/lower_block.h"
#include "jit/planning/update_order.h"

namespace weft::compiler {
namespace {

using loop::Expr;
using loop::Nest;
using loop::TensorId;

class EpilogueFinder {
 public:
  EpilogueFinder(FusedProgram& fused, const ir::Graph& graph, const Target& target,
                 const Claims& claims)
      : fused_(fused),
        ops_(fused.ops),
        aliases_(fused.aliases),
        graph_(graph),
        target_(target),
        claims_(claims) {}

  // A call waits for the kernel that first reads its result.
  void delay_calls() {
    std::vector<FusedOp> kept;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      FusedOp& call = ops_[i];
      FusedOp* reader = call.site ? first_reader(i) : nullptr;
      if (reader == nullptr || !can_join(call, reader->nest.value())) {
        kept.push_back(std::move(call));
        continue;
      }
      reader->node = call.node;
      reader->site = std::move(call.site);
      reader->origin = call.origin;
      reader->preparation = std::move(call.preparation);
    }
    ops_ = std::move(kept);
  }

  // A kernel that is further off comes forward to the call, if nothing after that holds it back.
  void advance_kernels() {
    const Readers readers = find_readers(fused_);
    // Positions in `kept`, counted from 1.
    std::vector<std::size_t> last_read(graph_.value_count());
    std::vector<std::size_t> last_write(graph_.value_count());
    std::size_t last_collective = 0;
    std::vector<FusedOp> kept;
    for (FusedOp& op : ops_) {
      const std::vector<TensorId> reads = reads_of(op, aliases_);
      const std::vector<TensorId> writes = writes_of(op);
      std::size_t source = 0;
      // A collective may fail, and what follows it must then not have been done.
      std::size_t barrier = last_collective;
      for (const TensorId tensor : reads) source = std::max(source, last_write[tensor]);
      for (const TensorId tensor : writes)
        barrier = std::max({barrier, last_read[tensor], last_write[tensor]});

      std::size_t position = source;
      if (op.node == nullptr && source > barrier && can_advance(op, kept[source - 1], readers)) {
        FusedOp& call = kept[source - 1];
        call.nest = std::move(op.nest);
        call.computes = std::move(op.computes);
        call.reads = std::move(op.reads);
      } else {
        position = kept.size() + 1;
        if (op.is_collective()) last_collective = position;
        kept.push_back(std::move(op));
      }
      for (const TensorId tensor : reads) last_read[tensor] = std::max(last_read[tensor], position);
      for (const TensorId tensor : writes) last_write[tensor] = position;
    }
    ops_ = std::move(kept);
  }

  void mark_consumed_results() {
    const Readers readers = find_readers(fused_);
    std::set<TensorId> needed = output_tensors(graph_, aliases_);
    // An update that is written over its operand.
    for (const FusedOp& op : ops_) {
      if (!op.nest) continue;
      for (const TensorId tensor : op.nest->stored_tensors()) needed.insert(tensor);
    }
    for (FusedOp& op : ops_) {
      if (!op.site || !op.nest) continue;
      const TensorId result = op.node->outputs[0];
      op.result_is_consumed = readers[result].size() == 1 && !needed.contains(result) &&
                              claims_.plan(*op.site)->block_support().spares_result;
    }
  }

 private:
  // Not past another call, which would keep more memory alive.
  FusedOp* first_reader(std::size_t position) const {
    const Footprint call = footprint_of(ops_[position], aliases_);
    for (std::size_t i = position + 1; i < ops_.size() && ops_[i].node == nullptr; ++i) {
      const Footprint kernel = footprint_of(ops_[i], aliases_);
      if (kernel.clobbers(call)) break;
      if (overlap(kernel.reads, call.writes)) return &ops_[i];
    }
    return nullptr;
  }

  // What the kernel writes comes to life earlier, so the call's result must die earlier in return.
  bool can_advance(const FusedOp& kernel, const FusedOp& call, const Readers& readers) const {
    return call.site && readers[call.node->outputs[0]].size() == 1 &&
           can_join(call, kernel.nest.value());
  }

  bool can_join(const FusedOp& call, const Nest& nest) const {
    const CallSite& site = call.site.value();
    if (call.nest || !site.kind->runs_block_kernels || !walks_result(nest, call.node->outputs))
      return false;
    const kernels::CallRef planned = claims_.plan(site);
    const kernels::BlockSupport support =
        planned ? planned->block_support() : kernels::BlockSupport();
    return support.epilogue && (nest.reductions.empty() || support.summing_workers > 0);
  }

  // Whether the nest has a point for each element of the first result, in its order, and reads no
  // other element of any result.
  bool walks_result(const Nest& nest, const std::vector<TensorId>& results) const {
    const auto strays = [&](const Expr& expr) {
      return expr.kind == Expr::Kind::Load && std::ranges::count(results, expr.source) > 0 &&
             !(expr.source == results[0] && nest.is_linear(expr.index));
    };
    const auto is_piece = [&](const loop::Store& store) { return aliases_.is_piece[store.tensor]; };
    return nest.loads(results[0]) && same(nest.points(), graph_.type(results[0]).shape.numel()) &&
           std::ranges::none_of(nest.exprs, strays) &&
           std::ranges::none_of(nest.stores, is_piece) && can_run_in_blocks(nest, target_);
  }

  const FusedProgram& fused_;
  std::vector<FusedOp>& ops_;
  const Aliases& aliases_;
  const ir::Graph& graph_;
  const Target& target_;
  const Claims& claims_;
};

}  // namespace

void attach_epilogues(FusedProgram& fused, const ir::Graph& graph, const Target& target,
                      const Claims& claims) {
  EpilogueFinder finder(fused, graph, target, claims);
  finder.delay_calls();
  order_for_updates(fused, graph);
  finder.advance_kernels();
  finder.mark_consumed_results();
}

}  // namespace weft::compiler
