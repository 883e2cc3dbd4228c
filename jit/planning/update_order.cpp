#include "jit/planning/update_order.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace weft::compiler {
namespace {

bool updates_input(const FusedOp& op, const ir::Graph& graph) {
  return std::ranges::any_of(
      writes_of(op), [&](loop::TensorId tensor) { return graph.producer(tensor) == nullptr; });
}

// The small kernels that compute an update's settings from the inputs, such as Adam's
// corrections, go first, where they hold no update back.
void advance_settings(FusedProgram& fused, const ir::Graph& graph) {
  std::vector<FusedOp>& ops = fused.ops;
  constexpr std::int64_t kSmallPoints = 1 << 14;
  const auto has_blocks = [](const FusedOp& op) {
    return op.site && op.site->kind->runs_block_kernels;
  };
  if (std::ranges::none_of(ops, has_blocks)) return;
  const Readers readers = find_readers(fused);
  std::vector<bool> serves_updates(ops.size());
  for (std::size_t i = ops.size(); i-- > 0;) {
    const auto serves = [&](loop::TensorId tensor) {
      return !readers[tensor].empty() &&
             std::ranges::all_of(readers[tensor],
                                 [&](std::size_t reader) { return serves_updates[reader]; });
    };
    serves_updates[i] = ops[i].node == nullptr && (updates_input(ops[i], graph) ||
                                                   std::ranges::all_of(writes_of(ops[i]), serves));
  }

  std::vector<FusedOp> early;
  std::vector<FusedOp> late;
  std::vector<bool> is_read_late(graph.value_count());
  std::vector<bool> is_written_late(graph.value_count());
  bool after_collective = false;
  for (std::size_t i = 0; i < ops.size(); ++i) {
    FusedOp& op = ops[i];
    const std::vector<loop::TensorId> reads = reads_of(op, fused.aliases);
    const std::vector<loop::TensorId> writes = writes_of(op);
    after_collective |= op.is_collective();
    const auto waits = [&](loop::TensorId tensor) { return is_written_late[tensor]; };
    const auto is_in_use = [&](loop::TensorId tensor) {
      return is_read_late[tensor] || is_written_late[tensor];
    };
    if (serves_updates[i] && !after_collective &&
        likely_at_most(op.nest.value().points(), kSmallPoints) &&
        std::ranges::none_of(reads, waits) && std::ranges::none_of(writes, is_in_use)) {
      early.push_back(std::move(op));
      continue;
    }
    for (const loop::TensorId tensor : reads) is_read_late[tensor] = true;
    for (const loop::TensorId tensor : writes) is_written_late[tensor] = true;
    late.push_back(std::move(op));
  }
  std::ranges::move(late, std::back_inserter(early));
  ops = std::move(early);
}

// Of two independent calls, one goes second if its result only updates an input, which the other
// may still read. So a layer's data gradient comes first, and its weight gradient can then take
// the optimizer's step.
void reorder_calls(FusedProgram& fused, const ir::Graph& graph) {
  std::vector<FusedOp>& ops = fused.ops;
  const Readers readers = find_readers(fused);
  std::vector<std::size_t> firsts;
  for (std::size_t i = 0; i + 1 < ops.size(); ++i) {
    const FusedOp& call = ops[i];
    if (!call.site || !ops[i + 1].site || readers[call.node->outputs[0]].size() != 1) continue;
    const FusedOp& reader = ops[readers[call.node->outputs[0]][0]];
    if (reader.node == nullptr && updates_input(reader, graph) &&
        call.site->kind->runs_block_kernels &&
        !footprint_of(call, fused.aliases)
             .conflicts_with(footprint_of(ops[i + 1], fused.aliases))) {
      firsts.push_back(i++);
    }
  }
  for (const std::size_t i : firsts) std::swap(ops[i], ops[i + 1]);
}

}  // namespace

void order_for_updates(FusedProgram& fused, const ir::Graph& graph) {
  advance_settings(fused, graph);
  reorder_calls(fused, graph);
}

}  // namespace weft::compiler
