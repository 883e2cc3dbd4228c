#include "jit/planning/epilogues.h"

#include <algorithm>
#include <utility>

#include "jit/loop/lower_block.h"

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

  // Of two independent calls, one goes second if its result only updates an input, which the other
  // may still read. So a layer's data gradient comes first, and its weight gradient can then take
  // the optimizer's step.
  void reorder_calls() {
    const Readers readers = find_readers(fused_);
    std::vector<std::size_t> firsts;
    for (std::size_t i = 0; i + 1 < ops_.size(); ++i) {
      const FusedOp& call = ops_[i];
      if (!call.site || !ops_[i + 1].site || readers[call.node->outputs[0]].size() != 1) continue;
      const FusedOp& reader = ops_[readers[call.node->outputs[0]][0]];
      const std::vector<TensorId> reads = reads_of(ops_[i + 1], aliases_);
      if (reader.node == nullptr && updates_input(reader) && !overlap(writes_of(call), reads) &&
          !overlap(writes_of(ops_[i + 1]), reads_of(call, aliases_)) &&
          call.site->kind->runs_block_kernels) {
        firsts.push_back(i++);
      }
    }
    for (const std::size_t i : firsts) std::swap(ops_[i], ops_[i + 1]);
  }

  // The small kernels that compute an update's settings from the inputs, such as Adam's
  // corrections, go first, where they hold no update back.
  void advance_settings() {
    constexpr std::int64_t kSmallPoints = 1 << 14;
    const auto has_blocks = [](const FusedOp& op) {
      return op.site && op.site->kind->runs_block_kernels;
    };
    if (std::ranges::none_of(ops_, has_blocks)) return;
    const Readers readers = find_readers(fused_);
    std::vector<bool> serves_updates(ops_.size());
    for (std::size_t i = ops_.size(); i-- > 0;) {
      const auto serves = [&](TensorId tensor) {
        return !readers[tensor].empty() &&
               std::ranges::all_of(readers[tensor],
                                   [&](std::size_t reader) { return serves_updates[reader]; });
      };
      serves_updates[i] =
          ops_[i].node == nullptr &&
          (updates_input(ops_[i]) || std::ranges::all_of(writes_of(ops_[i]), serves));
    }

    std::vector<FusedOp> early;
    std::vector<FusedOp> late;
    std::vector<bool> is_read_late(graph_.value_count());
    std::vector<bool> is_written_late(graph_.value_count());
    bool after_collective = false;
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      FusedOp& op = ops_[i];
      const std::vector<TensorId> reads = reads_of(op, aliases_);
      const std::vector<TensorId> writes = writes_of(op);
      after_collective |= is_collective(op);
      const auto waits = [&](TensorId tensor) { return is_written_late[tensor]; };
      const auto is_in_use = [&](TensorId tensor) {
        return is_read_late[tensor] || is_written_late[tensor];
      };
      if (serves_updates[i] && !after_collective &&
          likely_at_most(op.nest.value().points(), kSmallPoints) &&
          std::ranges::none_of(reads, waits) && std::ranges::none_of(writes, is_in_use)) {
        early.push_back(std::move(op));
        continue;
      }
      for (const TensorId tensor : reads) is_read_late[tensor] = true;
      for (const TensorId tensor : writes) is_written_late[tensor] = true;
      late.push_back(std::move(op));
    }
    std::ranges::move(late, std::back_inserter(early));
    ops_ = std::move(early);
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
        if (is_collective(op)) last_collective = position;
        kept.push_back(std::move(op));
      }
      for (const TensorId tensor : reads) last_read[tensor] = std::max(last_read[tensor], position);
      for (const TensorId tensor : writes) last_write[tensor] = position;
    }
    ops_ = std::move(kept);
  }

  void mark_consumed_results() {
    const Readers readers = find_readers(fused_);
    std::vector<bool> is_needed(graph_.value_count());
    for (const ir::ValueId output : graph_.outputs()) is_needed[aliases_.memory(output)] = true;
    // An update that is written over its operand.
    for (const FusedOp& op : ops_) {
      if (!op.nest) continue;
      for (const TensorId tensor : op.nest->stored_tensors()) is_needed[tensor] = true;
    }
    for (FusedOp& op : ops_) {
      if (!op.site || !op.nest) continue;
      const TensorId result = op.node->outputs[0];
      op.result_is_consumed = readers[result].size() == 1 && !is_needed[result] &&
                              claims_.plan(*op.site)->block_support().spares_result;
    }
  }

 private:
  static bool is_collective(const FusedOp& op) {
    return op.node != nullptr && !op.site && !op.node->is(ir::Primitive::Loop);
  }

  bool updates_input(const FusedOp& op) const {
    return std::ranges::any_of(writes_of(op),
                               [&](TensorId tensor) { return graph_.producer(tensor) == nullptr; });
  }

  // Not past another call, which would keep more memory alive.
  FusedOp* first_reader(std::size_t position) const {
    const std::vector<TensorId> operands = reads_of(ops_[position], aliases_);
    const std::vector<TensorId> results = writes_of(ops_[position]);
    for (std::size_t i = position + 1; i < ops_.size() && ops_[i].node == nullptr; ++i) {
      const std::vector<TensorId> reads = reads_of(ops_[i], aliases_);
      const std::vector<TensorId> writes = writes_of(ops_[i]);
      if (overlap(writes, operands) || overlap(writes, results)) break;
      if (overlap(reads, results)) return &ops_[i];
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
  finder.advance_settings();
  finder.reorder_calls();
  finder.advance_kernels();
  finder.mark_consumed_results();
}

}  // namespace weft::compiler
