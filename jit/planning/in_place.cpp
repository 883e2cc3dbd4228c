#include "jit/planning/in_place.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace weft::compiler {
namespace {

using loop::Expr;
using loop::Nest;
using loop::TensorId;

class InPlaceWriter {
 public:
  InPlaceWriter(FusedProgram& fused, const ir::Graph& graph)
      : ops_(fused.ops),
        aliases_(fused.aliases),
        graph_(graph),
        kept_(output_tensors(graph, aliases_)) {
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      for (const auto* steps : {&ops_[i].preparation, &ops_[i].feeders}) {
        for (const FusedOp& step : *steps) {
          for (const TensorId tensor : reads_of(step, aliases_)) kept_.insert(tensor);
          for (const TensorId tensor : writes_of(step)) kept_.insert(tensor);
        }
      }
      for (const TensorId tensor : reads_of(ops_[i], aliases_)) last_use_[tensor] = i;
      for (const TensorId tensor : writes_of(ops_[i])) {
        first_use_.try_emplace(tensor, i);
        last_use_[tensor] = i;
      }
    }
  }

  void run() {
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      for (FusedOp& feeder : ops_[i].feeders) {
        if (feeder.nest) rename(*feeder.nest);
      }
      std::optional<Nest>& nest = ops_[i].nest;
      if (!nest) continue;
      rename(*nest);
      if (nest->is_scan_or_scatter()) continue;
      for (loop::Store& store : nest->stores) {
        if (!is_fresh(*nest, store, i)) continue;
        const std::optional<TensorId> dead = dead_operand(*nest, store, i);
        if (!dead) continue;
        if (ops_[i].result_is_consumed && *dead == ops_[i].node->outputs[0])
          ops_[i].result_is_consumed = false;
        aliases_.overwrites[store.tensor] = dead;
        last_use_[*dead] = last_use_[store.tensor];
        store.tensor = *dead;
      }
    }
  }

 private:
  void rename(Nest& nest) const {
    for (Expr& expr : nest.exprs) {
      if (expr.kind == Expr::Kind::Load) expr.source = aliases_.memory(expr.source);
    }
    for (loop::Store& store : nest.stores) store.tensor = aliases_.memory(store.tensor);
  }

  bool is_scratch(TensorId tensor) const {
    return graph_.producer(tensor) != nullptr && !kept_.contains(tensor) &&
           !aliases_.is_piece[tensor];
  }

  // Whether the store makes a new tensor, an element at each point.
  bool is_fresh(const Nest& nest, const loop::Store& store, std::size_t position) const {
    return is_scratch(store.tensor) && first_use_.at(store.tensor) == position &&
           !store.condition && (store.per_element || nest.reductions.empty()) &&
           !nest.loads(store.tensor);
  }

  std::optional<TensorId> dead_operand(const Nest& nest, const loop::Store& store,
                                       std::size_t position) const {
    const ir::Type& wanted = graph_.type(store.tensor);
    const ir::Node* call = ops_[position].node;
    const auto fits = [&](TensorId tensor) {
      const auto read_elsewhere = [&](const Expr& expr) {
        return expr.kind == Expr::Kind::Load && expr.source == tensor &&
               expr.index != store.address;
      };
      const auto lies_there = [&](ir::ValueId value) { return aliases_.memory(value) == tensor; };
      return is_scratch(tensor) && last_use_.at(tensor) == position &&
             graph_.type(tensor).dtype == wanted.dtype &&
             same(graph_.type(tensor).bytes(), wanted.bytes()) &&
             std::ranges::none_of(nest.exprs, read_elsewhere) &&
             std::ranges::count(nest.stores, tensor, &loop::Store::tensor) == 0 &&
             (call == nullptr || std::ranges::none_of(call->inputs, lies_there));
    };
    // What a call has just written is in the cache. But a result that its epilogue consumes has
    // not been fetched, and another operand has.
    const bool fits_result = call != nullptr && fits(call->outputs[0]);
    if (fits_result && !ops_[position].result_is_consumed) return call->outputs[0];
    for (const TensorId tensor : nest.loaded_tensors()) {
      if (fits(tensor) && !(fits_result && tensor == call->outputs[0])) return tensor;
    }
    return fits_result ? std::optional(call->outputs[0]) : std::nullopt;
  }

  std::vector<FusedOp>& ops_;
  Aliases& aliases_;
  const ir::Graph& graph_;
  std::set<TensorId> kept_;  // Outputs, and what preparations and feeders touch.
  std::map<TensorId, std::size_t> first_use_;
  std::map<TensorId, std::size_t> last_use_;
};

}  // namespace

void write_in_place(FusedProgram& fused, const ir::Graph& graph) {
  InPlaceWriter(fused, graph).run();
}

}  // namespace weft::compiler
