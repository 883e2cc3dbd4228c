#include "jit/planning/chains.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "jit/plan/plan.h"

namespace weft::compiler {
namespace {

using loop::TensorId;

class ChainFinder {
 public:
  ChainFinder(FusedProgram& fused, const ir::Graph& graph, const Target& target,
              const Claims& claims)
      : ops_(fused.ops),
        aliases_(fused.aliases),
        graph_(graph),
        claims_(claims),
        cache_bytes_(target.core_cache_bytes),
        readers_(find_readers(fused)),
        outputs_(output_tensors(graph, aliases_)) {}

  void run() {
    for (std::size_t i = 0; i < ops_.size(); ++i) {
      if (!line_.empty() && ops_[i].node == nullptr && !conflicts_with_line(ops_[i])) {
        kept_.push_back(std::move(ops_[i]));
        continue;
      }
      if (!line_.empty() && !continues_line(i)) end_line();
      (ops_[i].site && form_of(ops_[i]) ? line_ : kept_).push_back(std::move(ops_[i]));
    }
    end_line();
    ops_ = std::move(kept_);
  }

 private:
  std::optional<kernels::Banded::Form> form_of(const FusedOp& call) const {
    if (!call.site.value().kind->runs_block_kernels ||
        (call.nest && !call.nest->reductions.empty()))
      return std::nullopt;
    const kernels::CallRef planned = claims_.plan(*call.site);
    if (planned == nullptr || planned->banded() == nullptr) return std::nullopt;
    return planned->banded()->form();
  }

  // A kernel between two calls goes before the chain. A later call runs beside the earlier ones,
  // and shares only `handed` with them.
  bool conflicts_with_line(const FusedOp& op, std::optional<TensorId> handed = {}) const {
    Footprint footprint = footprint_of(op, aliases_);
    if (handed) footprint.reads.erase(std::ranges::find(footprint.reads, *handed));
    return std::ranges::any_of(line_, [&](const FusedOp& link) {
      return footprint.conflicts_with(footprint_of(link, aliases_));
    });
  }

  bool continues_line(std::size_t position) const {
    // It bounds the time that this pass takes.
    constexpr std::size_t kLongestLine = 64;
    const FusedOp& feeder = line_.back();
    const FusedOp& call = ops_[position];
    if (!call.site || line_.size() == kLongestLine || !hands_on_one_tensor(feeder)) return false;
    const TensorId handed = fed_by(feeder);
    if (aliases_.memory(call.node->inputs[0]) != handed || readers_[handed].size() != 1 ||
        !is_whole(call.site->operands[0], graph_.type(handed).shape.numel())) {
      return false;
    }
    // A smaller tensor stays in the cores' caches anyway.
    const std::optional<kernels::Banded::Form> form = form_of(call);
    return form && form->reads_bands &&
           likely_less(cache_bytes_ / 2, graph_.type(handed).bytes()) &&
           !conflicts_with_line(call, handed);
  }

  bool hands_on_one_tensor(const FusedOp& call) const {
    if (call.nest &&
        (call.nest->stores.size() != 1 || !call.nest->is_linear(call.nest->stores[0].address)))
      return false;
    const TensorId handed = fed_by(call);
    const TensorId result = call.node->outputs[0];
    if (readers_[result].size() != 1 || outputs_.contains(result)) return false;
    return graph_.producer(handed) != nullptr && !outputs_.contains(handed);
  }

  void end_line() {
    add_chains(line_);
    line_.clear();
  }

  // Each band goes through all the weights. A chain with too many is cut where the tensor that
  // is handed on is smallest.
  void add_chains(std::span<FusedOp> calls) {
    if (calls.empty()) return;
    ir::Size weights;
    for (const FusedOp& call : calls) {
      const View& view = call.site.value().operands[1];
      weights += view.shape.numel() * element_size(view.dtype);
    }
    const std::span feeders = calls.first(calls.size() - 1);
    if (!feeders.empty() &&
        (calls.size() > kLongestChain || likely_less(cache_bytes_ / 2, weights))) {
      const auto narrowest = std::ranges::min_element(feeders, {}, [&](const FusedOp& feeder) {
        return graph_.type(fed_by(feeder)).bytes().estimate();
      });
      const auto count = static_cast<std::size_t>(narrowest - feeders.begin()) + 1;
      add_chains(calls.first(count));
      return add_chains(calls.subspan(count));
    }
    std::ranges::move(feeders, std::back_inserter(calls.back().feeders));
    kept_.push_back(std::move(calls.back()));
  }

  std::vector<FusedOp>& ops_;
  const Aliases& aliases_;
  const ir::Graph& graph_;
  const Claims& claims_;
  std::int64_t cache_bytes_;
  Readers readers_;
  std::set<TensorId> outputs_;
  std::vector<FusedOp> kept_;
  std::vector<FusedOp> line_;  // The latest calls, each of which could feed the next.
};

}  // namespace

void form_chains(FusedProgram& fused, const ir::Graph& graph, const Target& target,
                 const Claims& claims) {
  if (target.core_cache_bytes > 0) ChainFinder(fused, graph, target, claims).run();
}

}  // namespace weft::compiler
