#include "jit/planning/paired_loops.h"

#include <algorithm>
#include <set>

#include "jit/passes/loop_rows.h"
#include "tracer/ir/loop.h"

namespace weft::compiler {
namespace {

// A loop, and the later ops that cannot go before it.
class Dependents {
 public:
  explicit Dependents(const Aliases& aliases) : aliases_(aliases) {}

  bool include(const FusedOp& op) const {
    const auto is_written = [&](loop::TensorId tensor) { return written_.contains(tensor); };
    const auto is_touched = [&](loop::TensorId tensor) {
      return is_written(tensor) || read_.contains(tensor);
    };
    return std::ranges::any_of(reads_of(op, aliases_), is_written) ||
           std::ranges::any_of(writes_of(op), is_touched);
  }

  void add(const FusedOp& op) {
    std::ranges::copy(reads_of(op, aliases_), std::inserter(read_, read_.end()));
    std::ranges::copy(writes_of(op), std::inserter(written_, written_.end()));
  }

 private:
  const Aliases& aliases_;
  std::set<loop::TensorId> read_;
  std::set<loop::TensorId> written_;
};

// `ops` start with one loop and end with the next. If those are independent, what the second may
// need comes first, then the two, and then the rest.
void pair_if_independent(std::span<FusedOp> ops, const Aliases& aliases) {
  Dependents dependents(aliases);
  std::vector<bool> follows(ops.size());
  for (std::size_t i = 0; i < ops.size(); ++i) {
    follows[i] = i == 0 || dependents.include(ops[i]);
    if (follows[i]) dependents.add(ops[i]);
  }
  if (follows.back()) return;
  ops.front().pairing = FusedOp::Pairing::First;
  ops.back().pairing = FusedOp::Pairing::Second;
  std::vector<FusedOp> before;
  std::vector<FusedOp> after;
  for (std::size_t i = 1; i + 1 < ops.size(); ++i)
    (follows[i] ? after : before).push_back(std::move(ops[i]));
  before.push_back(std::move(ops.front()));
  before.push_back(std::move(ops.back()));
  std::ranges::move(after, std::ranges::move(before, ops.begin()).out);
}

}  // namespace

void pair_loops(FusedProgram& fused, const Target& target) {
  const auto is_single = [](const FusedOp& op) {
    return op.is_loop() && op.pairing == FusedOp::Pairing::None;
  };
  std::vector<FusedOp>& ops = fused.ops;
  for (auto first = std::ranges::find_if(ops, is_single); first != ops.end();
       first = std::find_if(first + 1, ops.end(), is_single)) {
    const auto second = std::ranges::find_if(first + 1, ops.end(), &FusedOp::is_loop);
    if (second != ops.end() && fits_a_core(*first->node, target) &&
        fits_a_core(*second->node, target) &&
        same(form_of(*first->node).steps, form_of(*second->node).steps)) {
      pair_if_independent({first, second + 1}, fused.aliases);
    }
  }
}

}  // namespace weft::compiler
