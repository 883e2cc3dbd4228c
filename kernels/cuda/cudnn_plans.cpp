#include "kernels/cuda/cudnn_plans.h"

#include <array>
#include <utility>

#include "runtime/base/check.h"

namespace weft::cuda {
namespace {

// How many of a heuristic's suggestions are read.
constexpr std::size_t kMaxSuggestions = 64;
// Reading suggestions is most of the cost of a plan: with cuDNN 9.19 on Zen 5, one plan takes
// 0.17 ms if only the first is read, and 1 to 7 ms if all are. So more are read only when needed.
constexpr std::array<std::size_t, 3> kSuggestionsToRead = {1, 8, kMaxSuggestions};

class PlanSearch {
 public:
  PlanSearch(CudnnSession& session, std::shared_ptr<const CudnnGraph> graph,
             const PlansWanted& wanted)
      : session_(session), graph_(std::move(graph)), wanted_(wanted) {}

  PlansFound run() && {
    for (const bool may_compile : {false, true}) {
      using enum PlansWanted::Compiling;
      if (wanted_.compiling == (may_compile ? Never : Freely)) continue;
      may_compile_ = may_compile;
      for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        if (found_.plans.empty()) search(mode);
      }
    }
    return std::move(found_);
  }

 private:
  // An engine that fails is passed over, unless the cause is one that the caller can remove.
  bool try_finalize(Descriptor& descriptor) {
    try {
      return descriptor.try_finalize();
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error&) {
      found_.failure = std::current_exception();
      return false;
    }
  }

  void search(cudnnBackendHeurMode_t mode) {
    const std::optional<std::size_t>& only = wanted_.only;
    const std::size_t first = mode == CUDNN_HEUR_MODE_FALLBACK ? kMaxSuggestions : 0;
    if (only && (*only < first || *only >= first + kMaxSuggestions)) return;
    std::size_t next = only ? *only - first : 0;
    for (const std::size_t limit : kSuggestionsToRead) {
      if (limit <= next || (wanted_.many && limit < kMaxSuggestions)) continue;
      std::vector<Descriptor> configurations = suggestions(mode, limit);
      for (; next < configurations.size(); ++next) {
        const CudnnPlanRef plan = build(std::move(configurations[next]), first + next);
        if (plan) found_.plans.push_back(plan);
        if (only || (plan && wanted_.suffice(found_.plans))) return;
      }
    }
  }

  std::vector<Descriptor> suggestions(cudnnBackendHeurMode_t mode, std::size_t limit) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_->descriptor());
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
    session_.aim_heuristic(heuristic);
    if (!try_finalize(heuristic)) return {};
    return heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                 limit);
  }

  CudnnPlanRef build(Descriptor configuration, std::size_t suggestion) {
    Engine engine = engine_of(configuration);
    if (!keeps_precision(engine, wanted_.strict_float32) || is_faulty(engine, session_.context()) ||
        (engine.compiles && !may_compile_)) {
      return nullptr;
    }
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    session_.aim_plan(plan);
    if (!try_finalize(plan)) return nullptr;
    const auto built = std::make_shared<const CudnnPlan>(
        session_, graph_, suggestion, std::move(engine), std::move(configuration), std::move(plan));
    return built->workspace_bytes() > wanted_.max_workspace_bytes ? nullptr : built;
  }

  CudnnSession& session_;
  std::shared_ptr<const CudnnGraph> graph_;
  const PlansWanted& wanted_;
  bool may_compile_ = true;
  PlansFound found_;
};

}  // namespace

CudnnPlan::CudnnPlan(CudnnSession& session, std::shared_ptr<const CudnnGraph> graph,
                     std::size_t suggestion, Engine engine, Descriptor configuration,
                     Descriptor plan)
    : session_(session),
      graph_(std::move(graph)),
      suggestion_(suggestion),
      engine_(std::move(engine)),
      configuration_(std::move(configuration)),
      plan_(std::move(plan)),
      workspace_bytes_(
          static_cast<std::size_t>(plan_.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE))) {}

// A plan may own kernels, and cuDNN does not say that it waits for them before it unloads them.
CudnnPlan::~CudnnPlan() {
  session_.context().clean_up([this] {
    const std::unique_lock idle = session_.context().drain();
    const Descriptor destroyed = std::move(plan_);
  });
}

std::string CudnnPlan::name(bool deterministic) const {
  return format_text("cuDNN engine {}{}", engine_.index,
                     deterministic ? "" : " (nondeterministic)");
}

void CudnnPlan::run(std::span<const std::int64_t> ids, std::span<const void* const> addresses,
                    void* workspace, CUstream stream) const {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids);
  pack.set_list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses);
  pack.set<const void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace);
  pack.finalize();
  session_.execute(plan_, pack, stream);
}

PlansFound find_plans(CudnnSession& session, const std::shared_ptr<const CudnnGraph>& graph,
                      const PlansWanted& wanted) {
  return PlanSearch(session, graph, wanted).run();
}

}  // namespace weft::cuda
